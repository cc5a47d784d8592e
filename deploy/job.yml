# A run in one pod. The claim weft-work holds my.yml and the data, and gets the run. A new pod resumes it.
apiVersion: batch/v1
kind: Job
metadata:
  name: weft
spec:
  backoffLimit: 10
  podReplacementPolicy: Failed  # The old pod saves before the new one starts.
  podFailurePolicy:
    rules:
      - action: Ignore  # An eviction is no failure.
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob  # A wrong config stays wrong.
        onExitCodes:
          operator: In
          values: [2]
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 300  # For a step and a save.
      securityContext:
        fsGroup: 1000
      containers:
        - name: weft
          image: weft
          imagePullPolicy: IfNotPresent
          args: [train, my.yml, run_name=a, checkpoint_period=500, prometheus_port=9090, host=0.0.0.0]
          ports:
            - name: metrics
              containerPort: 9090
          resources:
            limits:  # Weft fits its threads and its batch to these.
              cpu: "16"
              memory: 32Gi
          volumeMounts:
            - name: work
              mountPath: /work
      volumes:
        - name: work
          persistentVolumeClaim:
            claimName: weft-work
