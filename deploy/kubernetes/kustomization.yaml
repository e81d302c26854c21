# kubectl apply -k deploy/kubernetes; docs/deploy.md says what must exist first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml]

images:
  - name: softsensor
    newName: registry.plant.example/softsensor
    newTag: 0.1.0

# One file for each shard, named after its pod.
replicas:
  - {name: softsensor, count: 2}
configMapGenerator:
  - name: softsensor
    files: [softsensor-0.toml, softsensor-1.toml]
    # The name stays, so a change reaches the running pods, for a reload, and restarts none.
    options: {disableNameSuffixHash: true}
