# The namespace and account that kubernetes.properties names. The driver makes its own executors.
apiVersion: v1
kind: Namespace
metadata: {name: fs-distributed}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: spark, namespace: fs-distributed}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: spark-driver, namespace: fs-distributed}
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: spark-driver, namespace: fs-distributed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark-driver}
subjects: [{kind: ServiceAccount, name: spark, namespace: fs-distributed}]
