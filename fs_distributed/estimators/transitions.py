"""How classes follow each other in a sequence, from the counts of neighbouring rows."""


from fs_distributed.core.counts import Steps
from fs_distributed.core.evidence import Estimate, Evidence
from fs_distributed.core.reading import Reading
from fs_distributed.core.sequences import Chain


def estimate_chain(evidence: Evidence, estimate: Estimate, steps: Steps, reading: Reading) -> Chain:
    raise NotImplementedError
