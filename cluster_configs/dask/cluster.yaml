# A Dask cluster for the Dask Kubernetes operator. Replace the image with the name that you pushed it under.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: fs-distributed
spec:
  worker:
    replicas: 4
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: fs-distributed:0.1.0
          # The kernels and Arrow release the GIL, so threads share one process and one compiled copy. With
          # row-wise labeling functions, use more replicas of one thread. Dask's limit lies under the pod's,
          # so that it pauses a worker before Kubernetes kills it.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 7GiB, --no-dashboard]
          resources:
            # A thread holds one batch of about 64 MB, several times over while it writes.
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
  scheduler:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: scheduler
          image: fs-distributed:0.1.0
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            # It holds a few tasks per partition, and never a row.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
    service:
      # A scheduler runs whatever it is sent, so it must stay inside the cluster.
      type: ClusterIP
      selector:
        dask.org/cluster-name: fs-distributed
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
