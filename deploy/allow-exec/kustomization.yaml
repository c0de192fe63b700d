# Lets PodTasks run commands in pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: podtask-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --allow-exec}
  - target: {kind: ClusterRole, name: podtask-operator}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}}
