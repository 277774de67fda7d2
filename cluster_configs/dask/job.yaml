# One labeling job on the cluster of cluster.yaml. The job's pod and the workers must reach the same paths:
# give them a shared volume, or add the store's fsspec package (such as s3fs) to the image and use a workload identity.
apiVersion: batch/v1
kind: Job
metadata:
  name: fs-distributed-label
spec:
  # An output appears whole or not at all, so a retry is safe.
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: label
          image: fs-distributed:0.1.0
          args:
            - fs-distributed
            - label
            - s3://your-bucket/votes
            - s3://your-bucket/labels
            - --abstain=-1
            - --scheduler=tcp://fs-distributed-scheduler:8786
          resources:
            # The driver only solves, which takes under 2 GB up to 2,000 LFs.
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
