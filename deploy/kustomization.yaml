apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# These two are what `podtask-operator crds` and `manifests` print.
resources:
  - crds.yaml
  - operator.yaml
