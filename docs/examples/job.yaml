apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  # An eviction does not count against backoffLimit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    metadata:
      annotations:
        drainbot/checkpoint: "signal=TERM marker=/shared/run7/latest"
    spec:
      restartPolicy: Never
      # Longer than a checkpoint takes: after this the pod is killed.
      terminationGracePeriodSeconds: 300
      containers:
        - name: train
          image: python:3.12-slim
          # Not through a shell, which would keep SIGTERM to itself.
          command: [python3, /shared/train.py, /shared/run7]
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - name: shared
              mountPath: /shared
      volumes:
        - name: shared
          persistentVolumeClaim:
            claimName: shared
