"""The command line, for spark-submit:

spark-submit --master ... pipelines/spark_job.py label INPUT OUTPUT --abstain=-1
"""

from fs_distributed.cli import main

if __name__ == "__main__":
    main(engine="spark")
