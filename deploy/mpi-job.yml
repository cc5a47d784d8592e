# A run in four pods, under Kubeflow's MPI Operator. The claim weft-work must be ReadWriteMany.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: weft
spec:
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  sshAuthMountPath: /home/weft/.ssh
  runPolicy:
    backoffLimit: 10
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: weft
              imagePullPolicy: IfNotPresent
              command:
                - mpirun
                - --mca
                - plm_rsh_args
                - -p 2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=10
                - --wdir
                - /work
              args: [weft, train, my.yml, run_name=a, checkpoint_period=500]
    Worker:
      replicas: 4
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: worker
              image: weft
              imagePullPolicy: IfNotPresent
              # The operator's key for the job is also each worker's host key.
              command: [/usr/sbin/sshd, -De, -f, /dev/null, -p, "2222", -h, /home/weft/.ssh/id_rsa]
              args: [-o, StrictModes=no, -o, PasswordAuthentication=no, -o, PidFile=none]
              readinessProbe:
                tcpSocket:
                  port: 2222
              resources:
                limits:
                  cpu: "16"
                  memory: 32Gi
              volumeMounts:
                - name: work
                  mountPath: /work
          volumes:
            - name: work
              persistentVolumeClaim:
                claimName: weft-work
