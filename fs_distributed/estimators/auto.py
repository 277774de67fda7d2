"""The default: the exact fit as far as the counts bear it out, and the cautious fit for the rest."""

import numpy as np

from fs_distributed.core.evidence import Estimate, Evidence, Floats, Knowledge
from fs_distributed.estimators.cautious import CautiousFit, fit_cautiously, usual_accuracy
from fs_distributed.estimators.dependence import declared, dependent_pairs
from fs_distributed.estimators.exact import fit_exactly, score_exactly
from fs_distributed.estimators.votes import Votes, vote_weights

THIN = 30
"""With fewer votes than this that another LF could check, the user is told."""


def auto(evidence: Evidence, knowledge: Knowledge) -> Estimate:
    votes = Votes(evidence)
    known = declared(votes, knowledge)
    cautious = fit_cautiously(votes, knowledge, known)
    balance, accuracies, dependence = cautious.table.balance, cautious.accuracies, cautious.dependence
    belief, discount = dependence.belief, dependence.discount
    scores, silence = cautious.scores * discount[votes.lf, None], np.zeros(votes.n_classes)
    fixed = np.isin(np.arange(votes.n_lfs), list(knowledge.fixed_accuracies))

    exact = fit_exactly(votes, knowledge, known, cautious)
    if exact is not None:

        def blend(careful: Floats, fitted: Floats) -> Floats:
            return careful + exact.trust * (fitted - careful)

        voted, abstained = score_exactly(votes, exact.table)
        voted = np.where(fixed[votes.lf, None], cautious.scores, voted)
        abstained *= (exact.dependence.discount * ~fixed)[:, None]
        scores = blend(scores, voted * exact.dependence.discount[votes.lf, None] - abstained[votes.lf])
        silence = blend(silence, abstained.sum(axis=0))
        balance = blend(balance, exact.table.balance)
        accuracies = blend(accuracies, votes.accuracies(exact.table))
        belief, discount = blend(belief, exact.dependence.belief), blend(discount, exact.dependence.discount)

    accuracies[list(knowledge.fixed_accuracies)] = list(knowledge.fixed_accuracies.values())
    # A vote of a kind never seen is worth no more than the prior, whatever the LF's record.
    usual = usual_accuracy(votes.n_classes)
    unseen = np.where(votes.voting, np.minimum(accuracies, usual), usual)
    return Estimate(
        class_balance=balance,
        accuracies=np.where(votes.voting, accuracies, np.nan),
        bias=np.log(balance) + silence,
        scores=scores - scores.min(axis=1, keepdims=True),
        unseen_weights=np.maximum(vote_weights(unseen, votes.n_classes), 0) * discount,
        dependencies=dependent_pairs(votes, belief, knowledge),
        notes=_notes(votes, cautious),
    )


def _notes(votes: Votes, cautious: CautiousFit) -> tuple[str, ...]:
    notes = []
    named = np.flatnonzero(votes.class_votes)
    if len(named) == 1:
        notes.append(
            f"Every vote names the class {votes.evidence.classes[named[0]]!r}, so the votes say little "
            "about any other. Add LFs that vote for the other classes."
        )
    if votes.voting.sum() < 3:
        reason = "Fewer than three LFs vote"
    elif cautious.checked_votes < THIN:
        reason = "Independent LFs rarely vote on the same row"
    else:
        return tuple(notes)
    return (
        *notes,
        f"{reason}, so their accuracies are mostly assumed and the labels are close to a majority vote.",
    )
