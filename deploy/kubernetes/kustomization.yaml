# Kafka and the Secret daypack-tokens are yours to supply: see ../README.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [workers.yaml, builders.yaml]

images:
  - {name: daypack, newName: daypack, newTag: 0.1.0}

configMapGenerator:
  - name: daypack
    literals:
      - DAYPACK_SPEC=study
      - DAYPACK_KAFKA=kafka:9092
      - DAYPACK_PARTITIONS=8
      # Longer than it takes to stop a pod, move its volume and start it, so that a restart moves no partitions.
      - DAYPACK_SESSION_TIMEOUT_S=120
