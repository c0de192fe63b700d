---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podtasks.kube-tasks.io
spec:
  group: kube-tasks.io
  names:
    kind: PodTask
    plural: podtasks
    shortNames:
    - pt
    singular: podtask
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.waiting.reason
      name: Waiting
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Maintenance that runs once across pods.
        properties:
          spec:
            description: What to run on which pods, and how carefully.
            properties:
              after:
                description: |-
                  The names of tasks, of this kind and in this namespace, that must succeed before this one
                  starts. It waits for them to exist, and fails if one fails. They may have other targets.
                  This task holds nothing while it waits. One that was cancelled or was a dry run has not
                  succeeded, and tasks that wait for each other fail. A TTL deletes a task only once those
                  that wait for it know how it ended.
                items:
                  type: string
                maxItems: 50
                nullable: true
                type: array
              canary:
                description: Runs each job on a few pods first, then waits.
                nullable: true
                properties:
                  approval:
                    description: After that time, the task stops until a person approves the rest of the job.
                    nullable: true
                    type: boolean
                  pods:
                    description: How many pods go first. Defaults to 1.
                    format: uint32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  soak:
                    description: |-
                      How long those very pods must then stay Ready, with the command's gate open, before the rest
                      start. Defaults to 0s. If either lapses, or a container restarts, that time starts again. A
                      canary that is deleted or replaced meanwhile fails the task.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                type: object
              concurrencyPolicy:
                description: Whether a task shares its target. Two tasks run together only if both allow it.
                enum:
                - Forbid
                - Allow
                nullable: true
                type: string
              dryRun:
                description: >-
                  Reports the pods, their order and what would block them today, and touches
                  nothing.
                nullable: true
                type: boolean
              gate:
                description: |-
                  A health check that must pass before each pod starts, and after the last pod of disruptive
                  work. It cannot be changed.
                nullable: true
                properties:
                  exec:
                    description: Passes on exit code 0. The operator needs --allow-exec.
                    nullable: true
                    properties:
                      command:
                        description: The program and its arguments. There is no shell.
                        items:
                          type: string
                        minItems: 1
                        type: array
                      container:
                        description: Defaults to the container that kubectl exec would choose.
                        nullable: true
                        type: string
                      durable:
                        description: |-
                          Starts the command apart from the connection, so that it survives a restart of the operator, and a
                          cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                        nullable: true
                        type: boolean
                      stdin:
                        description: |-
                          The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                          it. In one without sh it goes over SPDY, which a gateway may refuse.
                        nullable: true
                        type: string
                      stdinFrom:
                        description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                        nullable: true
                        properties:
                          key:
                            description: |-
                              The key of the value in it. The value is read at each use, and output and messages have *** in
                              its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                            type: string
                          secret:
                            description: The name of a Secret in the task's own namespace.
                            type: string
                        required:
                        - key
                        - secret
                        type: object
                    required:
                    - command
                    type: object
                    x-kubernetes-validations:
                    - message: only a step can be durable
                      rule: "!has(self.durable) || !self.durable"
                    - message: takes only one of stdin and stdinFrom
                      rule: "!has(self.stdin) || !has(self.stdinFrom)"
                  http:
                    description: Passes on a status from 200 to 299.
                    nullable: true
                    properties:
                      body:
                        description: The body, as it is to be sent.
                        nullable: true
                        type: string
                      headers:
                        additionalProperties:
                          type: string
                        description: The headers. Whoever can read the task can read them.
                        nullable: true
                        type: object
                      headersFrom:
                        additionalProperties:
                          properties:
                            key:
                              description: |-
                                The key of the value in it. The value is read at each use, and output and messages have *** in
                                its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                              type: string
                            scheme:
                              description: A word to go before the value, such as Bearer.
                              nullable: true
                              type: string
                            secret:
                              description: The name of a Secret in the task's own namespace.
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        description: |-
                          Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                          --pod-proxy it cannot send Authorization.
                        nullable: true
                        type: object
                      method:
                        description: GET, the default, POST, PUT, PATCH or DELETE.
                        maxLength: 16
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of GET, POST, PUT, PATCH, DELETE
                          rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                      path:
                        description: The path, which may end in a query as in a URL. Defaults to /.
                        nullable: true
                        type: string
                      port:
                        description: The number or the name of the pod's port.
                        maximum: 65535.0
                        minimum: 1.0
                        x-kubernetes-int-or-string: true
                      query:
                        additionalProperties:
                          type: string
                        description: The query's names and values, which are encoded.
                        nullable: true
                        type: object
                      scheme:
                        description: HTTP, the default, or HTTPS, which needs tls.
                        maxLength: 16
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of HTTP, HTTPS
                          rule: self.upperAscii() in ["HTTP", "HTTPS"]
                      tls:
                        description: |-
                          How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                          connects, so only the latter works.
                        nullable: true
                        properties:
                          ca:
                            description: >-
                              The PEM certificates of the CAs to trust. No others are. The operator needs
                              --allow-secrets.
                            nullable: true
                            properties:
                              key:
                                description: |-
                                  The key of the value in it. The value is read at each use, and output and messages have *** in
                                  its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                type: string
                              secret:
                                description: The name of a Secret in the task's own namespace.
                                type: string
                            required:
                            - key
                            - secret
                            type: object
                          clientCertificate:
                            description: >-
                              A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                              --allow-secrets.
                            nullable: true
                            properties:
                              secret:
                                description: The name of a Secret in the task's own namespace.
                                type: string
                            required:
                            - secret
                            type: object
                          insecureSkipVerify:
                            description: >-
                              Accepts any certificate, so whoever is on the path can pose as the pod and read
                              the request.
                            nullable: true
                            type: boolean
                          serverName:
                            description: |-
                              The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                              Defaults to the pod's IP.
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: takes only one of ca and insecureSkipVerify
                          rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                    required:
                    - port
                    type: object
                  pods:
                    description: |-
                      Which of the target's pods must pass, each within 10 seconds: All, the default; Others,
                      which leaves out the pod that is next; or Next. With shardLabel, All and Others mean the
                      pods of that pod's shard. 32 pods are asked at a time, and all must answer within
                      timeouts.call. Others suits a repair. Next suits a very large workload, but never checks a
                      pod after its work.
                    enum:
                    - All
                    - Others
                    - Next
                    - null
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: needs exactly one of exec, http
                  rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
              jobs:
                description: >-
                  The jobs, which run one after the other, each on all of its pods. They cannot
                  be changed.
                items:
                  description: One of exec, http, restart, job and steps.
                  properties:
                    approval:
                      description: The task stops before this job until a person approves it.
                      nullable: true
                      type: boolean
                    discardOutput:
                      description: Keeps none of the output, for work that may print secrets.
                      nullable: true
                      type: boolean
                    disruptive:
                      description: |-
                        It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                        restart always does. On a job with steps, this marks all but those that follow a restart.
                      nullable: true
                      type: boolean
                    exec:
                      description: >-
                        Runs a command in the pod, and succeeds on exit code 0. The operator needs
                        --allow-exec.
                      nullable: true
                      properties:
                        command:
                          description: The program and its arguments. There is no shell.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        container:
                          description: Defaults to the container that kubectl exec would choose.
                          nullable: true
                          type: string
                        durable:
                          description: |-
                            Starts the command apart from the connection, so that it survives a restart of the operator, and a
                            cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                          nullable: true
                          type: boolean
                        stdin:
                          description: |-
                            The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                            it. In one without sh it goes over SPDY, which a gateway may refuse.
                          nullable: true
                          type: string
                        stdinFrom:
                          description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                          nullable: true
                          properties:
                            key:
                              description: |-
                                The key of the value in it. The value is read at each use, and output and messages have *** in
                                its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                              type: string
                            secret:
                              description: The name of a Secret in the task's own namespace.
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                      required:
                      - command
                      type: object
                      x-kubernetes-validations:
                      - message: takes only one of stdin and stdinFrom
                        rule: "!has(self.stdin) || !has(self.stdinFrom)"
                    finally:
                      description: |-
                        Steps that undo what the job has prepared, such as an undrain. They run on each pod that has
                        begun, even after a failure or a cancel, and are retried until timeouts.cleanup. They must be
                        safe to repeat, and cannot restart the pod.
                      items:
                        description: One of exec, http, restart and job.
                        properties:
                          discardOutput:
                            description: Keeps none of the output, for work that may print secrets.
                            nullable: true
                            type: boolean
                          disruptive:
                            description: |-
                              It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                              restart always does. On a job with steps, this marks all but those that follow a restart.
                            nullable: true
                            type: boolean
                          exec:
                            description: >-
                              Runs a command in the pod, and succeeds on exit code 0. The operator needs
                              --allow-exec.
                            nullable: true
                            properties:
                              command:
                                description: The program and its arguments. There is no shell.
                                items:
                                  type: string
                                minItems: 1
                                type: array
                              container:
                                description: Defaults to the container that kubectl exec would choose.
                                nullable: true
                                type: string
                              durable:
                                description: |-
                                  Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                  cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                nullable: true
                                type: boolean
                              stdin:
                                description: |-
                                  The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                  it. In one without sh it goes over SPDY, which a gateway may refuse.
                                nullable: true
                                type: string
                              stdinFrom:
                                description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                nullable: true
                                properties:
                                  key:
                                    description: |-
                                      The key of the value in it. The value is read at each use, and output and messages have *** in
                                      its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                    type: string
                                  secret:
                                    description: The name of a Secret in the task's own namespace.
                                    type: string
                                required:
                                - key
                                - secret
                                type: object
                            required:
                            - command
                            type: object
                            x-kubernetes-validations:
                            - message: takes only one of stdin and stdinFrom
                              rule: "!has(self.stdin) || !has(self.stdinFrom)"
                          http:
                            description: |-
                              Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                              header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                              response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                              looks complete.
                            nullable: true
                            properties:
                              body:
                                description: The body, as it is to be sent.
                                nullable: true
                                type: string
                              headers:
                                additionalProperties:
                                  type: string
                                description: The headers. Whoever can read the task can read them.
                                nullable: true
                                type: object
                              headersFrom:
                                additionalProperties:
                                  properties:
                                    key:
                                      description: |-
                                        The key of the value in it. The value is read at each use, and output and messages have *** in
                                        its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                      type: string
                                    scheme:
                                      description: A word to go before the value, such as Bearer.
                                      nullable: true
                                      type: string
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - key
                                  - secret
                                  type: object
                                description: |-
                                  Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                  --pod-proxy it cannot send Authorization.
                                nullable: true
                                type: object
                              method:
                                description: GET, the default, POST, PUT, PATCH or DELETE.
                                maxLength: 16
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be one of GET, POST, PUT, PATCH, DELETE
                                  rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                              path:
                                description: The path, which may end in a query as in a URL. Defaults to /.
                                nullable: true
                                type: string
                              port:
                                description: The number or the name of the pod's port.
                                maximum: 65535.0
                                minimum: 1.0
                                x-kubernetes-int-or-string: true
                              query:
                                additionalProperties:
                                  type: string
                                description: The query's names and values, which are encoded.
                                nullable: true
                                type: object
                              scheme:
                                description: HTTP, the default, or HTTPS, which needs tls.
                                maxLength: 16
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be one of HTTP, HTTPS
                                  rule: self.upperAscii() in ["HTTP", "HTTPS"]
                              tls:
                                description: |-
                                  How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                  connects, so only the latter works.
                                nullable: true
                                properties:
                                  ca:
                                    description: >-
                                      The PEM certificates of the CAs to trust. No others are. The operator needs
                                      --allow-secrets.
                                    nullable: true
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                  clientCertificate:
                                    description: >-
                                      A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                      --allow-secrets.
                                    nullable: true
                                    properties:
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - secret
                                    type: object
                                  insecureSkipVerify:
                                    description: >-
                                      Accepts any certificate, so whoever is on the path can pose as the pod and read
                                      the request.
                                    nullable: true
                                    type: boolean
                                  serverName:
                                    description: |-
                                      The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                      Defaults to the pod's IP.
                                    nullable: true
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: takes only one of ca and insecureSkipVerify
                                  rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                            required:
                            - port
                            type: object
                          job:
                            description: |-
                              Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                              one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                            nullable: true
                            properties:
                              anyNode:
                                description: Runs on any node that the target pod could run on, and not only on its own.
                                nullable: true
                                type: boolean
                              template:
                                description: |-
                                  The Job's pod template. It gets the target pod's tolerations, and its containers get
                                  TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - template
                            type: object
                          repeatable:
                            description: |-
                              Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                              failure is final, and an outcome that was not seen waits for a person.
                            nullable: true
                            type: boolean
                          restart:
                            description: |-
                              Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                              another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                              the pod, and the job cannot have a finally.
                            nullable: true
                            properties:
                              outdated:
                                description: |-
                                  Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                                  Those that are not Ready go first, and are deleted.
                                nullable: true
                                type: boolean
                            type: object
                          result:
                            description: |-
                              Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                              a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                              it is cut to 254 bytes.
                            nullable: true
                            type: boolean
                        type: object
                        x-kubernetes-validations:
                        - message: needs exactly one of exec, http, restart, job
                          rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) == 1"
                        - message: cleanup cannot restart or disrupt its pod
                          rule: "!has(self.restart) && !(has(self.disruptive) && self.disruptive)"
                      maxItems: 16
                      minItems: 1
                      nullable: true
                      type: array
                    http:
                      description: |-
                        Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                        header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                        response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                        looks complete.
                      nullable: true
                      properties:
                        body:
                          description: The body, as it is to be sent.
                          nullable: true
                          type: string
                        headers:
                          additionalProperties:
                            type: string
                          description: The headers. Whoever can read the task can read them.
                          nullable: true
                          type: object
                        headersFrom:
                          additionalProperties:
                            properties:
                              key:
                                description: |-
                                  The key of the value in it. The value is read at each use, and output and messages have *** in
                                  its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                type: string
                              scheme:
                                description: A word to go before the value, such as Bearer.
                                nullable: true
                                type: string
                              secret:
                                description: The name of a Secret in the task's own namespace.
                                type: string
                            required:
                            - key
                            - secret
                            type: object
                          description: |-
                            Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                            --pod-proxy it cannot send Authorization.
                          nullable: true
                          type: object
                        method:
                          description: GET, the default, POST, PUT, PATCH or DELETE.
                          maxLength: 16
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be one of GET, POST, PUT, PATCH, DELETE
                            rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                        path:
                          description: The path, which may end in a query as in a URL. Defaults to /.
                          nullable: true
                          type: string
                        port:
                          description: The number or the name of the pod's port.
                          maximum: 65535.0
                          minimum: 1.0
                          x-kubernetes-int-or-string: true
                        query:
                          additionalProperties:
                            type: string
                          description: The query's names and values, which are encoded.
                          nullable: true
                          type: object
                        scheme:
                          description: HTTP, the default, or HTTPS, which needs tls.
                          maxLength: 16
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be one of HTTP, HTTPS
                            rule: self.upperAscii() in ["HTTP", "HTTPS"]
                        tls:
                          description: |-
                            How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                            connects, so only the latter works.
                          nullable: true
                          properties:
                            ca:
                              description: >-
                                The PEM certificates of the CAs to trust. No others are. The operator needs
                                --allow-secrets.
                              nullable: true
                              properties:
                                key:
                                  description: |-
                                    The key of the value in it. The value is read at each use, and output and messages have *** in
                                    its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                  type: string
                                secret:
                                  description: The name of a Secret in the task's own namespace.
                                  type: string
                              required:
                              - key
                              - secret
                              type: object
                            clientCertificate:
                              description: >-
                                A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                --allow-secrets.
                              nullable: true
                              properties:
                                secret:
                                  description: The name of a Secret in the task's own namespace.
                                  type: string
                              required:
                              - secret
                              type: object
                            insecureSkipVerify:
                              description: >-
                                Accepts any certificate, so whoever is on the path can pose as the pod and read
                                the request.
                              nullable: true
                              type: boolean
                            serverName:
                              description: |-
                                The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                Defaults to the pod's IP.
                              nullable: true
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: takes only one of ca and insecureSkipVerify
                            rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                      required:
                      - port
                      type: object
                    ignoreDisruptionBudgets:
                      description: |-
                        The job does not wait for a PodDisruptionBudget, and a restart deletes its pod. That is for a
                        budget which is kept closed on purpose. maxUnavailable still applies.
                      nullable: true
                      type: boolean
                    job:
                      description: |-
                        Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                        one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                      nullable: true
                      properties:
                        anyNode:
                          description: Runs on any node that the target pod could run on, and not only on its own.
                          nullable: true
                          type: boolean
                        template:
                          description: |-
                            The Job's pod template. It gets the target pod's tolerations, and its containers get
                            TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - template
                      type: object
                    name:
                      description: |-
                        What status and events call this job. Defaults to its kind, such as exec. It cannot have a
                        comma or a space at its edge, or end in /canary.
                      maxLength: 63
                      nullable: true
                      type: string
                    pods:
                      description: Narrows this job to some of the pods.
                      nullable: true
                      properties:
                        last:
                          description: |-
                            Pods with these labels wait until all others have ended. The labels are read anew before
                            each pod, and some pod of the target must have them.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: must be a selector that is not empty
                            rule: >-
                              has(self.matchLabels) && size(self.matchLabels) > 0 ||
                              has(self.matchExpressions) && size(self.matchExpressions) > 0
                        lastIf:
                          description: |-
                            Pods that say yes to this wait until all others have ended. They are asked anew before each pod, and
                            some pod of the target or shard must say yes.
                          nullable: true
                          properties:
                            exec:
                              description: >-
                                Exit code 0 is yes, 1 is no, and any other is no answer. The operator needs
                                --allow-exec.
                              nullable: true
                              properties:
                                command:
                                  description: The program and its arguments. There is no shell.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                container:
                                  description: Defaults to the container that kubectl exec would choose.
                                  nullable: true
                                  type: string
                                durable:
                                  description: |-
                                    Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                    cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                  nullable: true
                                  type: boolean
                                stdin:
                                  description: |-
                                    The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                    it. In one without sh it goes over SPDY, which a gateway may refuse.
                                  nullable: true
                                  type: string
                                stdinFrom:
                                  description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                  nullable: true
                                  properties:
                                    key:
                                      description: |-
                                        The key of the value in it. The value is read at each use, and output and messages have *** in
                                        its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                      type: string
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - key
                                  - secret
                                  type: object
                              required:
                              - command
                              type: object
                              x-kubernetes-validations:
                              - message: only a step can be durable
                                rule: "!has(self.durable) || !self.durable"
                              - message: takes only one of stdin and stdinFrom
                                rule: "!has(self.stdin) || !has(self.stdinFrom)"
                            http:
                              description: >-
                                A status from 200 to 299 is yes. 401, 403, 407, 408, 500, 502 and 504 are no
                                answer, and any other is no.
                              nullable: true
                              properties:
                                body:
                                  description: The body, as it is to be sent.
                                  nullable: true
                                  type: string
                                headers:
                                  additionalProperties:
                                    type: string
                                  description: The headers. Whoever can read the task can read them.
                                  nullable: true
                                  type: object
                                headersFrom:
                                  additionalProperties:
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      scheme:
                                        description: A word to go before the value, such as Bearer.
                                        nullable: true
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                  description: |-
                                    Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                    --pod-proxy it cannot send Authorization.
                                  nullable: true
                                  type: object
                                method:
                                  description: GET, the default, POST, PUT, PATCH or DELETE.
                                  maxLength: 16
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one of GET, POST, PUT, PATCH, DELETE
                                    rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                path:
                                  description: The path, which may end in a query as in a URL. Defaults to /.
                                  nullable: true
                                  type: string
                                port:
                                  description: The number or the name of the pod's port.
                                  maximum: 65535.0
                                  minimum: 1.0
                                  x-kubernetes-int-or-string: true
                                query:
                                  additionalProperties:
                                    type: string
                                  description: The query's names and values, which are encoded.
                                  nullable: true
                                  type: object
                                scheme:
                                  description: HTTP, the default, or HTTPS, which needs tls.
                                  maxLength: 16
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one of HTTP, HTTPS
                                    rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                tls:
                                  description: |-
                                    How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                    connects, so only the latter works.
                                  nullable: true
                                  properties:
                                    ca:
                                      description: >-
                                        The PEM certificates of the CAs to trust. No others are. The operator needs
                                        --allow-secrets.
                                      nullable: true
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                    clientCertificate:
                                      description: >-
                                        A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                        --allow-secrets.
                                      nullable: true
                                      properties:
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - secret
                                      type: object
                                    insecureSkipVerify:
                                      description: >-
                                        Accepts any certificate, so whoever is on the path can pose as the pod and read
                                        the request.
                                      nullable: true
                                      type: boolean
                                    serverName:
                                      description: |-
                                        The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                        Defaults to the pod's IP.
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-validations:
                                  - message: takes only one of ca and insecureSkipVerify
                                    rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                              required:
                              - port
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: needs exactly one of exec, http
                            rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
                        names:
                          description: Only these pods. Each must belong to the target.
                          items:
                            minLength: 1
                            type: string
                          minItems: 1
                          nullable: true
                          type: array
                        one:
                          description: Runs on one pod only, or on one of each shard.
                          nullable: true
                          type: boolean
                        onlyIf:
                          description: >-
                            Pods that say no to this when their turn comes are skipped. The job fails if
                            all are.
                          nullable: true
                          properties:
                            exec:
                              description: >-
                                Exit code 0 is yes, 1 is no, and any other is no answer. The operator needs
                                --allow-exec.
                              nullable: true
                              properties:
                                command:
                                  description: The program and its arguments. There is no shell.
                                  items:
                                    type: string
                                  minItems: 1
                                  type: array
                                container:
                                  description: Defaults to the container that kubectl exec would choose.
                                  nullable: true
                                  type: string
                                durable:
                                  description: |-
                                    Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                    cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                  nullable: true
                                  type: boolean
                                stdin:
                                  description: |-
                                    The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                    it. In one without sh it goes over SPDY, which a gateway may refuse.
                                  nullable: true
                                  type: string
                                stdinFrom:
                                  description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                  nullable: true
                                  properties:
                                    key:
                                      description: |-
                                        The key of the value in it. The value is read at each use, and output and messages have *** in
                                        its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                      type: string
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - key
                                  - secret
                                  type: object
                              required:
                              - command
                              type: object
                              x-kubernetes-validations:
                              - message: only a step can be durable
                                rule: "!has(self.durable) || !self.durable"
                              - message: takes only one of stdin and stdinFrom
                                rule: "!has(self.stdin) || !has(self.stdinFrom)"
                            http:
                              description: >-
                                A status from 200 to 299 is yes. 401, 403, 407, 408, 500, 502 and 504 are no
                                answer, and any other is no.
                              nullable: true
                              properties:
                                body:
                                  description: The body, as it is to be sent.
                                  nullable: true
                                  type: string
                                headers:
                                  additionalProperties:
                                    type: string
                                  description: The headers. Whoever can read the task can read them.
                                  nullable: true
                                  type: object
                                headersFrom:
                                  additionalProperties:
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      scheme:
                                        description: A word to go before the value, such as Bearer.
                                        nullable: true
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                  description: |-
                                    Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                    --pod-proxy it cannot send Authorization.
                                  nullable: true
                                  type: object
                                method:
                                  description: GET, the default, POST, PUT, PATCH or DELETE.
                                  maxLength: 16
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one of GET, POST, PUT, PATCH, DELETE
                                    rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                path:
                                  description: The path, which may end in a query as in a URL. Defaults to /.
                                  nullable: true
                                  type: string
                                port:
                                  description: The number or the name of the pod's port.
                                  maximum: 65535.0
                                  minimum: 1.0
                                  x-kubernetes-int-or-string: true
                                query:
                                  additionalProperties:
                                    type: string
                                  description: The query's names and values, which are encoded.
                                  nullable: true
                                  type: object
                                scheme:
                                  description: HTTP, the default, or HTTPS, which needs tls.
                                  maxLength: 16
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be one of HTTP, HTTPS
                                    rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                tls:
                                  description: |-
                                    How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                    connects, so only the latter works.
                                  nullable: true
                                  properties:
                                    ca:
                                      description: >-
                                        The PEM certificates of the CAs to trust. No others are. The operator needs
                                        --allow-secrets.
                                      nullable: true
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                    clientCertificate:
                                      description: >-
                                        A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                        --allow-secrets.
                                      nullable: true
                                      properties:
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - secret
                                      type: object
                                    insecureSkipVerify:
                                      description: >-
                                        Accepts any certificate, so whoever is on the path can pose as the pod and read
                                        the request.
                                      nullable: true
                                      type: boolean
                                    serverName:
                                      description: |-
                                        The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                        Defaults to the pod's IP.
                                      nullable: true
                                      type: string
                                  type: object
                                  x-kubernetes-validations:
                                  - message: takes only one of ca and insecureSkipVerify
                                    rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                              required:
                              - port
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: needs exactly one of exec, http
                            rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
                        selector:
                          description: Only pods with these labels.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: must be a selector that is not empty
                            rule: >-
                              has(self.matchLabels) && size(self.matchLabels) > 0 ||
                              has(self.matchExpressions) && size(self.matchExpressions) > 0
                        zones:
                          description: Only the pods of these zones. Each must have a pod.
                          items:
                            minLength: 1
                            type: string
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                    readOnly:
                      description: |-
                        The job changes nothing. It takes pods that are not Ready too, and by default goes on after a failure.
                        A task whose jobs are all read-only waits for no other task and no freeze.
                      nullable: true
                      type: boolean
                    repair:
                      description: The job may start on a pod that is not Ready, and takes such pods first.
                      nullable: true
                      type: boolean
                    repeatable:
                      description: |-
                        Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                        failure is final, and an outcome that was not seen waits for a person.
                      nullable: true
                      type: boolean
                    restart:
                      description: |-
                        Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                        another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                        the pod, and the job cannot have a finally.
                      nullable: true
                      properties:
                        outdated:
                          description: |-
                            Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                            Those that are not Ready go first, and are deleted.
                          nullable: true
                          type: boolean
                      type: object
                    result:
                      description: |-
                        Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                        a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                        it is cut to 254 bytes.
                      nullable: true
                      type: boolean
                    steps:
                      description: >-
                        Several things to do to one pod before the next pod starts, such as drain,
                        restart, verify.
                      items:
                        description: One of exec, http, restart and job.
                        properties:
                          discardOutput:
                            description: Keeps none of the output, for work that may print secrets.
                            nullable: true
                            type: boolean
                          disruptive:
                            description: |-
                              It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                              restart always does. On a job with steps, this marks all but those that follow a restart.
                            nullable: true
                            type: boolean
                          exec:
                            description: >-
                              Runs a command in the pod, and succeeds on exit code 0. The operator needs
                              --allow-exec.
                            nullable: true
                            properties:
                              command:
                                description: The program and its arguments. There is no shell.
                                items:
                                  type: string
                                minItems: 1
                                type: array
                              container:
                                description: Defaults to the container that kubectl exec would choose.
                                nullable: true
                                type: string
                              durable:
                                description: |-
                                  Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                  cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                nullable: true
                                type: boolean
                              stdin:
                                description: |-
                                  The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                  it. In one without sh it goes over SPDY, which a gateway may refuse.
                                nullable: true
                                type: string
                              stdinFrom:
                                description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                nullable: true
                                properties:
                                  key:
                                    description: |-
                                      The key of the value in it. The value is read at each use, and output and messages have *** in
                                      its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                    type: string
                                  secret:
                                    description: The name of a Secret in the task's own namespace.
                                    type: string
                                required:
                                - key
                                - secret
                                type: object
                            required:
                            - command
                            type: object
                            x-kubernetes-validations:
                            - message: takes only one of stdin and stdinFrom
                              rule: "!has(self.stdin) || !has(self.stdinFrom)"
                          http:
                            description: |-
                              Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                              header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                              response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                              looks complete.
                            nullable: true
                            properties:
                              body:
                                description: The body, as it is to be sent.
                                nullable: true
                                type: string
                              headers:
                                additionalProperties:
                                  type: string
                                description: The headers. Whoever can read the task can read them.
                                nullable: true
                                type: object
                              headersFrom:
                                additionalProperties:
                                  properties:
                                    key:
                                      description: |-
                                        The key of the value in it. The value is read at each use, and output and messages have *** in
                                        its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                      type: string
                                    scheme:
                                      description: A word to go before the value, such as Bearer.
                                      nullable: true
                                      type: string
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - key
                                  - secret
                                  type: object
                                description: |-
                                  Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                  --pod-proxy it cannot send Authorization.
                                nullable: true
                                type: object
                              method:
                                description: GET, the default, POST, PUT, PATCH or DELETE.
                                maxLength: 16
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be one of GET, POST, PUT, PATCH, DELETE
                                  rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                              path:
                                description: The path, which may end in a query as in a URL. Defaults to /.
                                nullable: true
                                type: string
                              port:
                                description: The number or the name of the pod's port.
                                maximum: 65535.0
                                minimum: 1.0
                                x-kubernetes-int-or-string: true
                              query:
                                additionalProperties:
                                  type: string
                                description: The query's names and values, which are encoded.
                                nullable: true
                                type: object
                              scheme:
                                description: HTTP, the default, or HTTPS, which needs tls.
                                maxLength: 16
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be one of HTTP, HTTPS
                                  rule: self.upperAscii() in ["HTTP", "HTTPS"]
                              tls:
                                description: |-
                                  How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                  connects, so only the latter works.
                                nullable: true
                                properties:
                                  ca:
                                    description: >-
                                      The PEM certificates of the CAs to trust. No others are. The operator needs
                                      --allow-secrets.
                                    nullable: true
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                  clientCertificate:
                                    description: >-
                                      A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                      --allow-secrets.
                                    nullable: true
                                    properties:
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - secret
                                    type: object
                                  insecureSkipVerify:
                                    description: >-
                                      Accepts any certificate, so whoever is on the path can pose as the pod and read
                                      the request.
                                    nullable: true
                                    type: boolean
                                  serverName:
                                    description: |-
                                      The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                      Defaults to the pod's IP.
                                    nullable: true
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: takes only one of ca and insecureSkipVerify
                                  rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                            required:
                            - port
                            type: object
                          job:
                            description: |-
                              Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                              one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                            nullable: true
                            properties:
                              anyNode:
                                description: Runs on any node that the target pod could run on, and not only on its own.
                                nullable: true
                                type: boolean
                              template:
                                description: |-
                                  The Job's pod template. It gets the target pod's tolerations, and its containers get
                                  TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - template
                            type: object
                          repeatable:
                            description: |-
                              Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                              failure is final, and an outcome that was not seen waits for a person.
                            nullable: true
                            type: boolean
                          restart:
                            description: |-
                              Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                              another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                              the pod, and the job cannot have a finally.
                            nullable: true
                            properties:
                              outdated:
                                description: |-
                                  Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                                  Those that are not Ready go first, and are deleted.
                                nullable: true
                                type: boolean
                            type: object
                          result:
                            description: |-
                              Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                              a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                              it is cut to 254 bytes.
                            nullable: true
                            type: boolean
                        type: object
                        x-kubernetes-validations:
                        - message: needs exactly one of exec, http, restart, job
                          rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) == 1"
                      maxItems: 16
                      minItems: 1
                      nullable: true
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of exec, http, restart, job, steps
                    rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) + (has(self.steps) ? 1 : 0) == 1"
                  - message: set repeatable and discardOutput on each step
                    rule: "!has(self.steps) || !has(self.repeatable) && !has(self.discardOutput)"
                  - message: set result on one step
                    rule: "!has(self.steps) || !has(self.result)"
                maxItems: 100
                minItems: 1
                type: array
              maxInFlight:
                description: |-
                  How many pods are worked on at once: a number, or a percentage of the job's pods, rounded
                  down to no less than 1. Defaults to 1. It is at most 200, and fewer if the ledger has no
                  room: about 130 for most tasks, and less for disruptive ones.
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number from 1, or a percentage from 1% to 100%
                  rule: "type(self) == int ? self >= 1 : self.matches(r'^[[:space:]]*([+]?0*([1-9][0-9]*|([1-9][0-9]?|100) ?%))[[:space:]]*$')"
              maxUnavailable:
                description: |-
                  How many of the target's pods may be down, for any reason, when a disruptive command takes
                  one down: a number or a percentage. Defaults to 1. If tasks share a workload, the lowest
                  value applies.
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number from 1, or a percentage from 1% to 100%
                  rule: "type(self) == int ? self >= 1 : self.matches(r'^[[:space:]]*([+]?0*([1-9][0-9]*|([1-9][0-9]?|100) ?%))[[:space:]]*$')"
              notBefore:
                description: The earliest time at which the task starts.
                format: date-time
                nullable: true
                type: string
              ownedByTarget:
                description: |-
                  Whether the target owns the task, so that deleting the target deletes the task too. Defaults
                  to false, since a GitOps tool would apply the task again, and it would run again. It has no
                  effect if another object controls the task, if the task owns its target, or if the two are
                  in different namespaces.
                nullable: true
                type: boolean
              pauseBetweenPods:
                description: How long to wait after a pod ends before the next starts.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 7d
                  rule: >-
                    self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              pool:
                description: Shares a limit with other tasks, in any namespace.
                nullable: true
                properties:
                  maxRunning:
                    description: How many members run at once. Defaults to 1.
                    format: uint32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  name:
                    description: >-
                      Up to 63 lower-case letters, digits and dashes. It means the same pool in every
                      namespace.
                    pattern: ^\s*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\s*$
                    type: string
                  stopAfterFailures:
                    description: |-
                      No further member starts once this many have failed, until a person resumes the pool. It may
                      be up to 100, and 0 means never stop. Defaults to 1.
                    format: uint32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  wave:
                    description: |-
                      This member starts only when all of a lower wave have succeeded. Defaults to 0. Members that
                      arrive within two seconds of each other are ordered together, for up to 30 seconds. A lower
                      wave that arrives later stops no member that has started. A member that is cancelled or
                      deleted is no failure, but holds the later waves until the pool is resumed. Of the members
                      that are deleted while the operator is down, only a whole wave is missed.
                    format: int32
                    nullable: true
                    type: integer
                required:
                - name
                type: object
              priority:
                description: |-
                  Queued tasks with a higher priority start first. Only a repair or the run of a node drain
                  passes one that has started. Defaults to 0. A queued task that is paused, not yet due or
                  outside its window lets others pass.
                format: int32
                nullable: true
                type: integer
              retries:
                description: |-
                  How often a pod is tried again after a retryable failure. Defaults to the command's choice.
                  Without one it is 3.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              retryDelay:
                description: |-
                  The delay before the first retry, which then doubles up to 5m. Defaults to the command's
                  choice. Without one it is 1s.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 7d
                  rule: >-
                    self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              settle:
                description: |-
                  How long a pod must stay available after disruptive work before it counts as back. Defaults
                  to the command's choice, or else to the time by which its readiness probe can lag, or 30s
                  without a probe.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 7d
                  rule: >-
                    self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              shardLabel:
                description: |-
                  The label of a pod that names its shard. maxUnavailable, the gate, `last` and "one pod" then
                  hold within each shard, and shards go in parallel up to maxInFlight. Defaults to the command's
                  choice, or else the target is one shard.
                nullable: true
                type: string
              stopAfterFailures:
                description: |-
                  No further pod starts once this many have failed; 0 means never stop. Defaults to 1, and for
                  a read-only job to 0. A job with a failed pod is always the last to run.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              target:
                description: "The pods that are worked on: a workload's, or all that a selector matches. It cannot be changed."
                properties:
                  kind:
                    description: >-
                      StatefulSet, DaemonSet or Deployment. Leave it and the name out to go by the
                      selector alone.
                    enum:
                    - StatefulSet
                    - DaemonSet
                    - Deployment
                    - null
                    nullable: true
                    type: string
                  name:
                    description: Its name, in the task's own namespace.
                    minLength: 1
                    nullable: true
                    type: string
                  selector:
                    description: |-
                      Works only on the pods with these labels. A workload's other pods still count for
                      maxUnavailable, and so do those that only NotIn or DoesNotExist leaves out. Alone, it finds
                      all pods of the namespace that have the labels, and they share one budget. Disruptive work
                      then refuses a pod whose workload's template lacks the labels, and the task has no owner. A
                      disrupted pod must get the labels back, or it never counts as available.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must be a selector that is not empty
                      rule: >-
                        has(self.matchLabels) && size(self.matchLabels) > 0 ||
                        has(self.matchExpressions) && size(self.matchExpressions) > 0
                type: object
                x-kubernetes-validations:
                - message: needs both kind and name, or neither
                  rule: has(self.kind) == has(self.name)
                - message: needs a kind and a name, or a selector that is not empty
                  rule: has(self.name) || has(self.selector)
              timeouts:
                description: How long each kind of wait may last.
                nullable: true
                properties:
                  approval:
                    description: |-
                      A stop for approval. Defaults to no limit. The time starts again after another kind of wait,
                      such as a pause.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  attempt:
                    description: |-
                      One attempt on one pod. Defaults to the command's choice, or else 1h, to which disruptive
                      work adds the pod's termination grace period.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  call:
                    description: One short call to a handler, such as a poll or a gate. Defaults to 30s.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  cleanup:
                    description: How long a pod's cleanup that fails is tried again. Defaults to 5m.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  gate:
                    description: |-
                      A closed gate or guard, pods that are all deferred, a spent budget of unavailable pods, or
                      a refused eviction. Defaults to no limit.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  grace:
                    description: |-
                      How long an attempt that timed out or was cancelled keeps its slot if it is not seen to
                      end. Defaults to 1m.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  hook:
                    description: >-
                      How long an after hook that fails is tried again, even with no retries left.
                      Defaults to 5m.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  pod:
                    description: |-
                      A planned pod that is missing or not Ready, a disrupted pod that does not come back, or a
                      gate that stays closed after the last pod. Defaults to 10m, or to 10s for read-only work.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  target:
                    description: |-
                      A target that is missing, that cannot be claimed, or that a command cannot prepare its job
                      on. Defaults to 5m. During the run, it is how long the target may be unreadable before
                      attempts time out unseen.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  task:
                    description: The whole run, from its admission. Defaults to no limit. Pauses count.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  unknown:
                    description: A pod with an unknown outcome that nobody settles. Defaults to 24h.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                type: object
              ttlAfterFailed:
                description: |-
                  Takes the place of ttlAfterFinished for a task that failed or was cancelled: a duration,
                  or "never".
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 7d, or never
                  rule: >-
                    self.matches(r'^[[:space:]]*((?i:never)|[+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              ttlAfterFinished:
                description: "Deletes the task this long after its end: a duration, or \"never\", the default."
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 7d, or never
                  rule: >-
                    self.matches(r'^[[:space:]]*((?i:never)|[+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              windows:
                description: Pods start only while one of these windows is open. Defaults to always.
                items:
                  description: Hours of the week in which pods may start. Pods in flight finish when it closes.
                  properties:
                    days:
                      description: >-
                        The days on which the window opens, such as Sat, Saturday or Mon-Fri. Defaults
                        to every day.
                      items:
                        maxLength: 100
                        type: string
                        x-kubernetes-validations:
                        - message: must be a day such as Sat, or Mon-Fri
                          rule: >-
                            self.matches(r'^[[:space:]]*((?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)( *[-,] *(?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?))*)[[:space:]]*$')
                      maxItems: 21
                      type: array
                    end:
                      description: When it closes, as HH:MM. A time that is not after the start is on the next day.
                      maxLength: 100
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time such as 22:00
                        rule: >-
                          self.matches(r'^[[:space:]]*(([01]?[0-9]|2[0-3]):[0-5]?[0-9]|24:00)[[:space:]]*$')
                    start:
                      description: When it opens, as HH:MM on the wall clock.
                      maxLength: 100
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time such as 22:00
                        rule: self.matches(r'^[[:space:]]*(([01]?[0-9]|2[0-3]):[0-5]?[0-9])[[:space:]]*$')
                    timeZone:
                      description: An IANA time zone, such as Europe/Berlin or UTC.
                      type: string
                  required:
                  - end
                  - start
                  - timeZone
                  type: object
                maxItems: 50
                nullable: true
                type: array
              zoneLabel:
                description: |-
                  The label that names a zone or rack, on a pod or else on its node. Defaults to the target's
                  own. That is usually topology.kubernetes.io/zone.
                nullable: true
                type: string
              zonePolicy:
                description: How a task moves through zones.
                enum:
                - OneAtATime
                - Across
                nullable: true
                type: string
            required:
            - jobs
            - target
            type: object
          status:
            default:
              observedGeneration: -1
            description: A ready-made status, to use as it is or to flatten into that of a new CRD.
            nullable: true
            properties:
              completionTime:
                description: When the task ended, well or not.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: |-
                  Running, Waiting and Reconciling, and at the end either Complete, or Failed and Stalled.
                  OutputTruncated names the pods whose output was cut or lost.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              counts:
                description: Pods by state, over all jobs.
                nullable: true
                properties:
                  active:
                    default: 0
                    description: Those in flight or between attempts.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Those that failed for good.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  skipped:
                    default: 0
                    description: Those that were left out.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  succeeded:
                    default: 0
                    description: Those whose success was observed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    default: 0
                    description: All that were planned.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  unknown:
                    default: 0
                    description: Those on which the work may or may not have happened.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              job:
                description: The current job, or the last that was begun.
                nullable: true
                type: string
              ledgerSequence:
                description: The last write of the ledger that this status has seen.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the task that this status is about.
                format: int64
                nullable: true
                type: integer
              phase:
                description: Where a task is in its life.
                enum:
                - Pending
                - Running
                - Blocked
                - Stopping
                - Succeeded
                - Failed
                - Cancelled
                - Planned
                nullable: true
                type: string
              pods:
                description: >-
                  Up to 60 pods that need attention, are in flight, are deferred or were skipped,
                  in that order.
                items:
                  description: One pod's work in one job.
                  properties:
                    attempts:
                      description: How often the work was started.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    cleanupOwed:
                      description: The pod's cleanup was given up, so a person has to undo what was prepared.
                      nullable: true
                      type: boolean
                    deferred:
                      description: The command has put the pod off for now.
                      nullable: true
                      type: boolean
                    job:
                      description: The job.
                      type: string
                    message:
                      description: The last error, or why the pod was skipped or is deferred.
                      nullable: true
                      type: string
                    name:
                      description: The pod, or the target for a job that runs once.
                      type: string
                    progress:
                      description: How far its step says that it has come, such as 131/256.
                      nullable: true
                      type: string
                    state:
                      description: Where the work stands.
                      enum:
                      - Pending
                      - Starting
                      - Running
                      - Succeeded
                      - Failed
                      - Skipped
                      - Unknown
                      type: string
                    step:
                      description: The step that is in flight, or in which the work failed.
                      nullable: true
                      type: string
                  required:
                  - job
                  - name
                  - state
                  type: object
                type: array
              progress:
                description: |-
                  Finished pods over planned pods, such as 12/300. While a step on the whole target counts its own
                  units, it is those.
                nullable: true
                type: string
              shards:
                description: >-
                  Up to 100 shards. If there are more, those with a message or with pods in
                  flight come first.
                items:
                  description: One shard of a task.
                  properties:
                    counts:
                      description: Its pods in the current job, by state.
                      properties:
                        active:
                          default: 0
                          description: Those in flight or between attempts.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        failed:
                          default: 0
                          description: Those that failed for good.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        skipped:
                          default: 0
                          description: Those that were left out.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        succeeded:
                          default: 0
                          description: Those whose success was observed.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        total:
                          default: 0
                          description: All that were planned.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        unknown:
                          default: 0
                          description: Those on which the work may or may not have happened.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      type: object
                    message:
                      description: Why a pod of it has failed, or what its next pod waits for.
                      nullable: true
                      type: string
                    name:
                      description: The value of its pods' label.
                      type: string
                    values:
                      additionalProperties:
                        type: string
                      description: >-
                        What steps have stored for the shard. Text is shown as it is, and anything else
                        as JSON.
                      type: object
                  required:
                  - counts
                  - name
                  type: object
                type: array
              startTime:
                description: When the task was admitted.
                format: date-time
                nullable: true
                type: string
              values:
                additionalProperties:
                  type: string
                description: |-
                  What the task's steps and hooks have stored for the whole task. Text is shown as it is, and
                  anything else as JSON.
                type: object
              waiting:
                description: What the task waits for.
                nullable: true
                properties:
                  message:
                    description: The particulars.
                    type: string
                  reason:
                    description: The kind of wait.
                    type: string
                  since:
                    description: When this kind of wait began.
                    format: date-time
                    type: string
                  until:
                    description: When it ends or times out, if that is known.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - message
                - reason
                - since
                type: object
            type: object
        required:
        - spec
        title: PodTask
        type: object
        x-kubernetes-validations:
        - message: spec.target cannot be changed; create a new task
          rule: >-
            has(self.spec.target) == has(oldSelf.spec.target) && (!has(self.spec.target) ||
            self.spec.target == oldSelf.spec.target)
        - message: spec.jobs cannot be changed; create a new task
          rule: >-
            has(self.spec.jobs) == has(oldSelf.spec.jobs) && (!has(self.spec.jobs) ||
            self.spec.jobs == oldSelf.spec.jobs)
        - message: spec.gate cannot be changed; create a new task
          rule: >-
            has(self.spec.gate) == has(oldSelf.spec.gate) && (!has(self.spec.gate) ||
            self.spec.gate == oldSelf.spec.gate)
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podtaskschedules.kube-tasks.io
spec:
  group: kube-tasks.io
  names:
    kind: PodTaskSchedule
    plural: podtaskschedules
    shortNames:
    - pts
    singular: podtaskschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.timeZone
      name: Timezone
      type: string
    - jsonPath: .spec.template.target.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: State
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last
      type: date
    - jsonPath: .status.nextScheduleTime
      name: Next
      type: string
    - jsonPath: .status.lastResult.outcome
      name: Result
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Creates a PodTask at each tick of a cron line.
        properties:
          spec:
            description: When to create which task.
            properties:
              failedHistoryLimit:
                description: How many tasks that failed or were cancelled are kept. Defaults to 3.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              overlapPolicy:
                description: What a tick does while an earlier task of its schedule has not ended.
                enum:
                - Forbid
                - Allow
                - Replace
                nullable: true
                type: string
              schedule:
                description: |-
                  A cron line such as "0 2 * * *" or "@daily". A sixth field, in front, gives the seconds.
                  Unlike a CronJob's, it may have 7 for Sunday, L, W, # and CRON_TZ= or TZ= in front. "@every
                  90m" counts from when the schedule was created, resumed or given a new line.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be a cron line such as 0 2 * * *, or @daily
                  rule: >-
                    self.matches(r'^\s*((CRON_)?TZ=\S+\s+)?(@every\s+\S.*|@[a-z]+|\S+(\s+\S+){4,5})\s*$')
              startingDeadline:
                description: |-
                  How late a tick may be, such as 30m, before it is skipped. Defaults to 0, which is any time.
                  It does not cover the task's own time in the queue.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 7d
                  rule: >-
                    self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
              successfulHistoryLimit:
                description: How many tasks that succeeded are kept. Defaults to 3.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              suspend:
                description: Creates no tasks. The ticks that pass meanwhile are not made up for.
                nullable: true
                type: boolean
              template:
                description: The spec of each PodTask. An edit applies from the next tick on.
                properties:
                  after:
                    description: |-
                      The names of tasks, of this kind and in this namespace, that must succeed before this one
                      starts. It waits for them to exist, and fails if one fails. They may have other targets.
                      This task holds nothing while it waits. One that was cancelled or was a dry run has not
                      succeeded, and tasks that wait for each other fail. A TTL deletes a task only once those
                      that wait for it know how it ended.
                    items:
                      type: string
                    maxItems: 50
                    nullable: true
                    type: array
                  canary:
                    description: Runs each job on a few pods first, then waits.
                    nullable: true
                    properties:
                      approval:
                        description: After that time, the task stops until a person approves the rest of the job.
                        nullable: true
                        type: boolean
                      pods:
                        description: How many pods go first. Defaults to 1.
                        format: uint32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      soak:
                        description: |-
                          How long those very pods must then stay Ready, with the command's gate open, before the rest
                          start. Defaults to 0s. If either lapses, or a container restarts, that time starts again. A
                          canary that is deleted or replaced meanwhile fails the task.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                    type: object
                  concurrencyPolicy:
                    description: Whether a task shares its target. Two tasks run together only if both allow it.
                    enum:
                    - Forbid
                    - Allow
                    nullable: true
                    type: string
                  dryRun:
                    description: >-
                      Reports the pods, their order and what would block them today, and touches
                      nothing.
                    nullable: true
                    type: boolean
                  gate:
                    description: |-
                      A health check that must pass before each pod starts, and after the last pod of disruptive
                      work. It cannot be changed.
                    nullable: true
                    properties:
                      exec:
                        description: Passes on exit code 0. The operator needs --allow-exec.
                        nullable: true
                        properties:
                          command:
                            description: The program and its arguments. There is no shell.
                            items:
                              type: string
                            minItems: 1
                            type: array
                          container:
                            description: Defaults to the container that kubectl exec would choose.
                            nullable: true
                            type: string
                          durable:
                            description: |-
                              Starts the command apart from the connection, so that it survives a restart of the operator, and a
                              cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                            nullable: true
                            type: boolean
                          stdin:
                            description: |-
                              The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                              it. In one without sh it goes over SPDY, which a gateway may refuse.
                            nullable: true
                            type: string
                          stdinFrom:
                            description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                            nullable: true
                            properties:
                              key:
                                description: |-
                                  The key of the value in it. The value is read at each use, and output and messages have *** in
                                  its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                type: string
                              secret:
                                description: The name of a Secret in the task's own namespace.
                                type: string
                            required:
                            - key
                            - secret
                            type: object
                        required:
                        - command
                        type: object
                        x-kubernetes-validations:
                        - message: only a step can be durable
                          rule: "!has(self.durable) || !self.durable"
                        - message: takes only one of stdin and stdinFrom
                          rule: "!has(self.stdin) || !has(self.stdinFrom)"
                      http:
                        description: Passes on a status from 200 to 299.
                        nullable: true
                        properties:
                          body:
                            description: The body, as it is to be sent.
                            nullable: true
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            description: The headers. Whoever can read the task can read them.
                            nullable: true
                            type: object
                          headersFrom:
                            additionalProperties:
                              properties:
                                key:
                                  description: |-
                                    The key of the value in it. The value is read at each use, and output and messages have *** in
                                    its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                  type: string
                                scheme:
                                  description: A word to go before the value, such as Bearer.
                                  nullable: true
                                  type: string
                                secret:
                                  description: The name of a Secret in the task's own namespace.
                                  type: string
                              required:
                              - key
                              - secret
                              type: object
                            description: |-
                              Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                              --pod-proxy it cannot send Authorization.
                            nullable: true
                            type: object
                          method:
                            description: GET, the default, POST, PUT, PATCH or DELETE.
                            maxLength: 16
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be one of GET, POST, PUT, PATCH, DELETE
                              rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                          path:
                            description: The path, which may end in a query as in a URL. Defaults to /.
                            nullable: true
                            type: string
                          port:
                            description: The number or the name of the pod's port.
                            maximum: 65535.0
                            minimum: 1.0
                            x-kubernetes-int-or-string: true
                          query:
                            additionalProperties:
                              type: string
                            description: The query's names and values, which are encoded.
                            nullable: true
                            type: object
                          scheme:
                            description: HTTP, the default, or HTTPS, which needs tls.
                            maxLength: 16
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be one of HTTP, HTTPS
                              rule: self.upperAscii() in ["HTTP", "HTTPS"]
                          tls:
                            description: |-
                              How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                              connects, so only the latter works.
                            nullable: true
                            properties:
                              ca:
                                description: >-
                                  The PEM certificates of the CAs to trust. No others are. The operator needs
                                  --allow-secrets.
                                nullable: true
                                properties:
                                  key:
                                    description: |-
                                      The key of the value in it. The value is read at each use, and output and messages have *** in
                                      its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                    type: string
                                  secret:
                                    description: The name of a Secret in the task's own namespace.
                                    type: string
                                required:
                                - key
                                - secret
                                type: object
                              clientCertificate:
                                description: >-
                                  A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                  --allow-secrets.
                                nullable: true
                                properties:
                                  secret:
                                    description: The name of a Secret in the task's own namespace.
                                    type: string
                                required:
                                - secret
                                type: object
                              insecureSkipVerify:
                                description: >-
                                  Accepts any certificate, so whoever is on the path can pose as the pod and read
                                  the request.
                                nullable: true
                                type: boolean
                              serverName:
                                description: |-
                                  The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                  Defaults to the pod's IP.
                                nullable: true
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: takes only one of ca and insecureSkipVerify
                              rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                        required:
                        - port
                        type: object
                      pods:
                        description: |-
                          Which of the target's pods must pass, each within 10 seconds: All, the default; Others,
                          which leaves out the pod that is next; or Next. With shardLabel, All and Others mean the
                          pods of that pod's shard. 32 pods are asked at a time, and all must answer within
                          timeouts.call. Others suits a repair. Next suits a very large workload, but never checks a
                          pod after its work.
                        enum:
                        - All
                        - Others
                        - Next
                        - null
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: needs exactly one of exec, http
                      rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
                  jobs:
                    description: >-
                      The jobs, which run one after the other, each on all of its pods. They cannot
                      be changed.
                    items:
                      description: One of exec, http, restart, job and steps.
                      properties:
                        approval:
                          description: The task stops before this job until a person approves it.
                          nullable: true
                          type: boolean
                        discardOutput:
                          description: Keeps none of the output, for work that may print secrets.
                          nullable: true
                          type: boolean
                        disruptive:
                          description: |-
                            It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                            restart always does. On a job with steps, this marks all but those that follow a restart.
                          nullable: true
                          type: boolean
                        exec:
                          description: >-
                            Runs a command in the pod, and succeeds on exit code 0. The operator needs
                            --allow-exec.
                          nullable: true
                          properties:
                            command:
                              description: The program and its arguments. There is no shell.
                              items:
                                type: string
                              minItems: 1
                              type: array
                            container:
                              description: Defaults to the container that kubectl exec would choose.
                              nullable: true
                              type: string
                            durable:
                              description: |-
                                Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                              nullable: true
                              type: boolean
                            stdin:
                              description: |-
                                The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                it. In one without sh it goes over SPDY, which a gateway may refuse.
                              nullable: true
                              type: string
                            stdinFrom:
                              description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                              nullable: true
                              properties:
                                key:
                                  description: |-
                                    The key of the value in it. The value is read at each use, and output and messages have *** in
                                    its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                  type: string
                                secret:
                                  description: The name of a Secret in the task's own namespace.
                                  type: string
                              required:
                              - key
                              - secret
                              type: object
                          required:
                          - command
                          type: object
                          x-kubernetes-validations:
                          - message: takes only one of stdin and stdinFrom
                            rule: "!has(self.stdin) || !has(self.stdinFrom)"
                        finally:
                          description: |-
                            Steps that undo what the job has prepared, such as an undrain. They run on each pod that has
                            begun, even after a failure or a cancel, and are retried until timeouts.cleanup. They must be
                            safe to repeat, and cannot restart the pod.
                          items:
                            description: One of exec, http, restart and job.
                            properties:
                              discardOutput:
                                description: Keeps none of the output, for work that may print secrets.
                                nullable: true
                                type: boolean
                              disruptive:
                                description: |-
                                  It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                                  restart always does. On a job with steps, this marks all but those that follow a restart.
                                nullable: true
                                type: boolean
                              exec:
                                description: >-
                                  Runs a command in the pod, and succeeds on exit code 0. The operator needs
                                  --allow-exec.
                                nullable: true
                                properties:
                                  command:
                                    description: The program and its arguments. There is no shell.
                                    items:
                                      type: string
                                    minItems: 1
                                    type: array
                                  container:
                                    description: Defaults to the container that kubectl exec would choose.
                                    nullable: true
                                    type: string
                                  durable:
                                    description: |-
                                      Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                      cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                    nullable: true
                                    type: boolean
                                  stdin:
                                    description: |-
                                      The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                      it. In one without sh it goes over SPDY, which a gateway may refuse.
                                    nullable: true
                                    type: string
                                  stdinFrom:
                                    description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                    nullable: true
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                required:
                                - command
                                type: object
                                x-kubernetes-validations:
                                - message: takes only one of stdin and stdinFrom
                                  rule: "!has(self.stdin) || !has(self.stdinFrom)"
                              http:
                                description: |-
                                  Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                                  header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                                  response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                                  looks complete.
                                nullable: true
                                properties:
                                  body:
                                    description: The body, as it is to be sent.
                                    nullable: true
                                    type: string
                                  headers:
                                    additionalProperties:
                                      type: string
                                    description: The headers. Whoever can read the task can read them.
                                    nullable: true
                                    type: object
                                  headersFrom:
                                    additionalProperties:
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        scheme:
                                          description: A word to go before the value, such as Bearer.
                                          nullable: true
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                    description: |-
                                      Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                      --pod-proxy it cannot send Authorization.
                                    nullable: true
                                    type: object
                                  method:
                                    description: GET, the default, POST, PUT, PATCH or DELETE.
                                    maxLength: 16
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one of GET, POST, PUT, PATCH, DELETE
                                      rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                  path:
                                    description: The path, which may end in a query as in a URL. Defaults to /.
                                    nullable: true
                                    type: string
                                  port:
                                    description: The number or the name of the pod's port.
                                    maximum: 65535.0
                                    minimum: 1.0
                                    x-kubernetes-int-or-string: true
                                  query:
                                    additionalProperties:
                                      type: string
                                    description: The query's names and values, which are encoded.
                                    nullable: true
                                    type: object
                                  scheme:
                                    description: HTTP, the default, or HTTPS, which needs tls.
                                    maxLength: 16
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one of HTTP, HTTPS
                                      rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                  tls:
                                    description: |-
                                      How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                      connects, so only the latter works.
                                    nullable: true
                                    properties:
                                      ca:
                                        description: >-
                                          The PEM certificates of the CAs to trust. No others are. The operator needs
                                          --allow-secrets.
                                        nullable: true
                                        properties:
                                          key:
                                            description: |-
                                              The key of the value in it. The value is read at each use, and output and messages have *** in
                                              its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                            type: string
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - key
                                        - secret
                                        type: object
                                      clientCertificate:
                                        description: >-
                                          A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                          --allow-secrets.
                                        nullable: true
                                        properties:
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - secret
                                        type: object
                                      insecureSkipVerify:
                                        description: >-
                                          Accepts any certificate, so whoever is on the path can pose as the pod and read
                                          the request.
                                        nullable: true
                                        type: boolean
                                      serverName:
                                        description: |-
                                          The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                          Defaults to the pod's IP.
                                        nullable: true
                                        type: string
                                    type: object
                                    x-kubernetes-validations:
                                    - message: takes only one of ca and insecureSkipVerify
                                      rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                                required:
                                - port
                                type: object
                              job:
                                description: |-
                                  Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                                  one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                                nullable: true
                                properties:
                                  anyNode:
                                    description: Runs on any node that the target pod could run on, and not only on its own.
                                    nullable: true
                                    type: boolean
                                  template:
                                    description: |-
                                      The Job's pod template. It gets the target pod's tolerations, and its containers get
                                      TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - template
                                type: object
                              repeatable:
                                description: |-
                                  Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                                  failure is final, and an outcome that was not seen waits for a person.
                                nullable: true
                                type: boolean
                              restart:
                                description: |-
                                  Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                                  another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                                  the pod, and the job cannot have a finally.
                                nullable: true
                                properties:
                                  outdated:
                                    description: |-
                                      Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                                      Those that are not Ready go first, and are deleted.
                                    nullable: true
                                    type: boolean
                                type: object
                              result:
                                description: |-
                                  Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                                  a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                                  it is cut to 254 bytes.
                                nullable: true
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: needs exactly one of exec, http, restart, job
                              rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) == 1"
                            - message: cleanup cannot restart or disrupt its pod
                              rule: "!has(self.restart) && !(has(self.disruptive) && self.disruptive)"
                          maxItems: 16
                          minItems: 1
                          nullable: true
                          type: array
                        http:
                          description: |-
                            Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                            header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                            response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                            looks complete.
                          nullable: true
                          properties:
                            body:
                              description: The body, as it is to be sent.
                              nullable: true
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              description: The headers. Whoever can read the task can read them.
                              nullable: true
                              type: object
                            headersFrom:
                              additionalProperties:
                                properties:
                                  key:
                                    description: |-
                                      The key of the value in it. The value is read at each use, and output and messages have *** in
                                      its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                    type: string
                                  scheme:
                                    description: A word to go before the value, such as Bearer.
                                    nullable: true
                                    type: string
                                  secret:
                                    description: The name of a Secret in the task's own namespace.
                                    type: string
                                required:
                                - key
                                - secret
                                type: object
                              description: |-
                                Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                --pod-proxy it cannot send Authorization.
                              nullable: true
                              type: object
                            method:
                              description: GET, the default, POST, PUT, PATCH or DELETE.
                              maxLength: 16
                              nullable: true
                              type: string
                              x-kubernetes-validations:
                              - message: must be one of GET, POST, PUT, PATCH, DELETE
                                rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                            path:
                              description: The path, which may end in a query as in a URL. Defaults to /.
                              nullable: true
                              type: string
                            port:
                              description: The number or the name of the pod's port.
                              maximum: 65535.0
                              minimum: 1.0
                              x-kubernetes-int-or-string: true
                            query:
                              additionalProperties:
                                type: string
                              description: The query's names and values, which are encoded.
                              nullable: true
                              type: object
                            scheme:
                              description: HTTP, the default, or HTTPS, which needs tls.
                              maxLength: 16
                              nullable: true
                              type: string
                              x-kubernetes-validations:
                              - message: must be one of HTTP, HTTPS
                                rule: self.upperAscii() in ["HTTP", "HTTPS"]
                            tls:
                              description: |-
                                How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                connects, so only the latter works.
                              nullable: true
                              properties:
                                ca:
                                  description: >-
                                    The PEM certificates of the CAs to trust. No others are. The operator needs
                                    --allow-secrets.
                                  nullable: true
                                  properties:
                                    key:
                                      description: |-
                                        The key of the value in it. The value is read at each use, and output and messages have *** in
                                        its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                      type: string
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - key
                                  - secret
                                  type: object
                                clientCertificate:
                                  description: >-
                                    A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                    --allow-secrets.
                                  nullable: true
                                  properties:
                                    secret:
                                      description: The name of a Secret in the task's own namespace.
                                      type: string
                                  required:
                                  - secret
                                  type: object
                                insecureSkipVerify:
                                  description: >-
                                    Accepts any certificate, so whoever is on the path can pose as the pod and read
                                    the request.
                                  nullable: true
                                  type: boolean
                                serverName:
                                  description: |-
                                    The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                    Defaults to the pod's IP.
                                  nullable: true
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: takes only one of ca and insecureSkipVerify
                                rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                          required:
                          - port
                          type: object
                        ignoreDisruptionBudgets:
                          description: |-
                            The job does not wait for a PodDisruptionBudget, and a restart deletes its pod. That is for a
                            budget which is kept closed on purpose. maxUnavailable still applies.
                          nullable: true
                          type: boolean
                        job:
                          description: |-
                            Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                            one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                          nullable: true
                          properties:
                            anyNode:
                              description: Runs on any node that the target pod could run on, and not only on its own.
                              nullable: true
                              type: boolean
                            template:
                              description: |-
                                The Job's pod template. It gets the target pod's tolerations, and its containers get
                                TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - template
                          type: object
                        name:
                          description: |-
                            What status and events call this job. Defaults to its kind, such as exec. It cannot have a
                            comma or a space at its edge, or end in /canary.
                          maxLength: 63
                          nullable: true
                          type: string
                        pods:
                          description: Narrows this job to some of the pods.
                          nullable: true
                          properties:
                            last:
                              description: |-
                                Pods with these labels wait until all others have ended. The labels are read anew before
                                each pod, and some pod of the target must have them.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: >-
                                    matchExpressions is a list of label selector requirements. The requirements are
                                    ANDed.
                                  items:
                                    description: >-
                                      A label selector requirement is a selector that contains values, a key, and an
                                      operator that relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the selector applies to.
                                        type: string
                                      operator:
                                        description: >-
                                          operator represents a key's relationship to a set of values. Valid operators
                                          are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: >-
                                          values is an array of string values. If the operator is In or NotIn, the values
                                          array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                          array must be empty. This array is replaced during a strategic merge patch.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                    matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                    "key", the operator is "In", and the values array contains only "value". The
                                    requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: must be a selector that is not empty
                                rule: >-
                                  has(self.matchLabels) && size(self.matchLabels) > 0 ||
                                  has(self.matchExpressions) && size(self.matchExpressions) > 0
                            lastIf:
                              description: |-
                                Pods that say yes to this wait until all others have ended. They are asked anew before each pod, and
                                some pod of the target or shard must say yes.
                              nullable: true
                              properties:
                                exec:
                                  description: >-
                                    Exit code 0 is yes, 1 is no, and any other is no answer. The operator needs
                                    --allow-exec.
                                  nullable: true
                                  properties:
                                    command:
                                      description: The program and its arguments. There is no shell.
                                      items:
                                        type: string
                                      minItems: 1
                                      type: array
                                    container:
                                      description: Defaults to the container that kubectl exec would choose.
                                      nullable: true
                                      type: string
                                    durable:
                                      description: |-
                                        Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                        cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                      nullable: true
                                      type: boolean
                                    stdin:
                                      description: |-
                                        The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                        it. In one without sh it goes over SPDY, which a gateway may refuse.
                                      nullable: true
                                      type: string
                                    stdinFrom:
                                      description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                      nullable: true
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                  required:
                                  - command
                                  type: object
                                  x-kubernetes-validations:
                                  - message: only a step can be durable
                                    rule: "!has(self.durable) || !self.durable"
                                  - message: takes only one of stdin and stdinFrom
                                    rule: "!has(self.stdin) || !has(self.stdinFrom)"
                                http:
                                  description: >-
                                    A status from 200 to 299 is yes. 401, 403, 407, 408, 500, 502 and 504 are no
                                    answer, and any other is no.
                                  nullable: true
                                  properties:
                                    body:
                                      description: The body, as it is to be sent.
                                      nullable: true
                                      type: string
                                    headers:
                                      additionalProperties:
                                        type: string
                                      description: The headers. Whoever can read the task can read them.
                                      nullable: true
                                      type: object
                                    headersFrom:
                                      additionalProperties:
                                        properties:
                                          key:
                                            description: |-
                                              The key of the value in it. The value is read at each use, and output and messages have *** in
                                              its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                            type: string
                                          scheme:
                                            description: A word to go before the value, such as Bearer.
                                            nullable: true
                                            type: string
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - key
                                        - secret
                                        type: object
                                      description: |-
                                        Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                        --pod-proxy it cannot send Authorization.
                                      nullable: true
                                      type: object
                                    method:
                                      description: GET, the default, POST, PUT, PATCH or DELETE.
                                      maxLength: 16
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be one of GET, POST, PUT, PATCH, DELETE
                                        rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                    path:
                                      description: The path, which may end in a query as in a URL. Defaults to /.
                                      nullable: true
                                      type: string
                                    port:
                                      description: The number or the name of the pod's port.
                                      maximum: 65535.0
                                      minimum: 1.0
                                      x-kubernetes-int-or-string: true
                                    query:
                                      additionalProperties:
                                        type: string
                                      description: The query's names and values, which are encoded.
                                      nullable: true
                                      type: object
                                    scheme:
                                      description: HTTP, the default, or HTTPS, which needs tls.
                                      maxLength: 16
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be one of HTTP, HTTPS
                                        rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                    tls:
                                      description: |-
                                        How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                        connects, so only the latter works.
                                      nullable: true
                                      properties:
                                        ca:
                                          description: >-
                                            The PEM certificates of the CAs to trust. No others are. The operator needs
                                            --allow-secrets.
                                          nullable: true
                                          properties:
                                            key:
                                              description: |-
                                                The key of the value in it. The value is read at each use, and output and messages have *** in
                                                its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                              type: string
                                            secret:
                                              description: The name of a Secret in the task's own namespace.
                                              type: string
                                          required:
                                          - key
                                          - secret
                                          type: object
                                        clientCertificate:
                                          description: >-
                                            A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                            --allow-secrets.
                                          nullable: true
                                          properties:
                                            secret:
                                              description: The name of a Secret in the task's own namespace.
                                              type: string
                                          required:
                                          - secret
                                          type: object
                                        insecureSkipVerify:
                                          description: >-
                                            Accepts any certificate, so whoever is on the path can pose as the pod and read
                                            the request.
                                          nullable: true
                                          type: boolean
                                        serverName:
                                          description: |-
                                            The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                            Defaults to the pod's IP.
                                          nullable: true
                                          type: string
                                      type: object
                                      x-kubernetes-validations:
                                      - message: takes only one of ca and insecureSkipVerify
                                        rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                                  required:
                                  - port
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: needs exactly one of exec, http
                                rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
                            names:
                              description: Only these pods. Each must belong to the target.
                              items:
                                minLength: 1
                                type: string
                              minItems: 1
                              nullable: true
                              type: array
                            one:
                              description: Runs on one pod only, or on one of each shard.
                              nullable: true
                              type: boolean
                            onlyIf:
                              description: >-
                                Pods that say no to this when their turn comes are skipped. The job fails if
                                all are.
                              nullable: true
                              properties:
                                exec:
                                  description: >-
                                    Exit code 0 is yes, 1 is no, and any other is no answer. The operator needs
                                    --allow-exec.
                                  nullable: true
                                  properties:
                                    command:
                                      description: The program and its arguments. There is no shell.
                                      items:
                                        type: string
                                      minItems: 1
                                      type: array
                                    container:
                                      description: Defaults to the container that kubectl exec would choose.
                                      nullable: true
                                      type: string
                                    durable:
                                      description: |-
                                        Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                        cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                      nullable: true
                                      type: boolean
                                    stdin:
                                      description: |-
                                        The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                        it. In one without sh it goes over SPDY, which a gateway may refuse.
                                      nullable: true
                                      type: string
                                    stdinFrom:
                                      description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                      nullable: true
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                  required:
                                  - command
                                  type: object
                                  x-kubernetes-validations:
                                  - message: only a step can be durable
                                    rule: "!has(self.durable) || !self.durable"
                                  - message: takes only one of stdin and stdinFrom
                                    rule: "!has(self.stdin) || !has(self.stdinFrom)"
                                http:
                                  description: >-
                                    A status from 200 to 299 is yes. 401, 403, 407, 408, 500, 502 and 504 are no
                                    answer, and any other is no.
                                  nullable: true
                                  properties:
                                    body:
                                      description: The body, as it is to be sent.
                                      nullable: true
                                      type: string
                                    headers:
                                      additionalProperties:
                                        type: string
                                      description: The headers. Whoever can read the task can read them.
                                      nullable: true
                                      type: object
                                    headersFrom:
                                      additionalProperties:
                                        properties:
                                          key:
                                            description: |-
                                              The key of the value in it. The value is read at each use, and output and messages have *** in
                                              its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                            type: string
                                          scheme:
                                            description: A word to go before the value, such as Bearer.
                                            nullable: true
                                            type: string
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - key
                                        - secret
                                        type: object
                                      description: |-
                                        Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                        --pod-proxy it cannot send Authorization.
                                      nullable: true
                                      type: object
                                    method:
                                      description: GET, the default, POST, PUT, PATCH or DELETE.
                                      maxLength: 16
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be one of GET, POST, PUT, PATCH, DELETE
                                        rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                    path:
                                      description: The path, which may end in a query as in a URL. Defaults to /.
                                      nullable: true
                                      type: string
                                    port:
                                      description: The number or the name of the pod's port.
                                      maximum: 65535.0
                                      minimum: 1.0
                                      x-kubernetes-int-or-string: true
                                    query:
                                      additionalProperties:
                                        type: string
                                      description: The query's names and values, which are encoded.
                                      nullable: true
                                      type: object
                                    scheme:
                                      description: HTTP, the default, or HTTPS, which needs tls.
                                      maxLength: 16
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: must be one of HTTP, HTTPS
                                        rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                    tls:
                                      description: |-
                                        How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                        connects, so only the latter works.
                                      nullable: true
                                      properties:
                                        ca:
                                          description: >-
                                            The PEM certificates of the CAs to trust. No others are. The operator needs
                                            --allow-secrets.
                                          nullable: true
                                          properties:
                                            key:
                                              description: |-
                                                The key of the value in it. The value is read at each use, and output and messages have *** in
                                                its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                              type: string
                                            secret:
                                              description: The name of a Secret in the task's own namespace.
                                              type: string
                                          required:
                                          - key
                                          - secret
                                          type: object
                                        clientCertificate:
                                          description: >-
                                            A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                            --allow-secrets.
                                          nullable: true
                                          properties:
                                            secret:
                                              description: The name of a Secret in the task's own namespace.
                                              type: string
                                          required:
                                          - secret
                                          type: object
                                        insecureSkipVerify:
                                          description: >-
                                            Accepts any certificate, so whoever is on the path can pose as the pod and read
                                            the request.
                                          nullable: true
                                          type: boolean
                                        serverName:
                                          description: |-
                                            The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                            Defaults to the pod's IP.
                                          nullable: true
                                          type: string
                                      type: object
                                      x-kubernetes-validations:
                                      - message: takes only one of ca and insecureSkipVerify
                                        rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                                  required:
                                  - port
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: needs exactly one of exec, http
                                rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) == 1"
                            selector:
                              description: Only pods with these labels.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: >-
                                    matchExpressions is a list of label selector requirements. The requirements are
                                    ANDed.
                                  items:
                                    description: >-
                                      A label selector requirement is a selector that contains values, a key, and an
                                      operator that relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the selector applies to.
                                        type: string
                                      operator:
                                        description: >-
                                          operator represents a key's relationship to a set of values. Valid operators
                                          are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: >-
                                          values is an array of string values. If the operator is In or NotIn, the values
                                          array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                          array must be empty. This array is replaced during a strategic merge patch.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                    matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                    "key", the operator is "In", and the values array contains only "value". The
                                    requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: must be a selector that is not empty
                                rule: >-
                                  has(self.matchLabels) && size(self.matchLabels) > 0 ||
                                  has(self.matchExpressions) && size(self.matchExpressions) > 0
                            zones:
                              description: Only the pods of these zones. Each must have a pod.
                              items:
                                minLength: 1
                                type: string
                              minItems: 1
                              nullable: true
                              type: array
                          type: object
                        readOnly:
                          description: |-
                            The job changes nothing. It takes pods that are not Ready too, and by default goes on after a failure.
                            A task whose jobs are all read-only waits for no other task and no freeze.
                          nullable: true
                          type: boolean
                        repair:
                          description: The job may start on a pod that is not Ready, and takes such pods first.
                          nullable: true
                          type: boolean
                        repeatable:
                          description: |-
                            Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                            failure is final, and an outcome that was not seen waits for a person.
                          nullable: true
                          type: boolean
                        restart:
                          description: |-
                            Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                            another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                            the pod, and the job cannot have a finally.
                          nullable: true
                          properties:
                            outdated:
                              description: |-
                                Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                                Those that are not Ready go first, and are deleted.
                              nullable: true
                              type: boolean
                          type: object
                        result:
                          description: |-
                            Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                            a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                            it is cut to 254 bytes.
                          nullable: true
                          type: boolean
                        steps:
                          description: >-
                            Several things to do to one pod before the next pod starts, such as drain,
                            restart, verify.
                          items:
                            description: One of exec, http, restart and job.
                            properties:
                              discardOutput:
                                description: Keeps none of the output, for work that may print secrets.
                                nullable: true
                                type: boolean
                              disruptive:
                                description: |-
                                  It takes its pod out of service, so maxUnavailable, PodDisruptionBudgets and settle apply. A
                                  restart always does. On a job with steps, this marks all but those that follow a restart.
                                nullable: true
                                type: boolean
                              exec:
                                description: >-
                                  Runs a command in the pod, and succeeds on exit code 0. The operator needs
                                  --allow-exec.
                                nullable: true
                                properties:
                                  command:
                                    description: The program and its arguments. There is no shell.
                                    items:
                                      type: string
                                    minItems: 1
                                    type: array
                                  container:
                                    description: Defaults to the container that kubectl exec would choose.
                                    nullable: true
                                    type: string
                                  durable:
                                    description: |-
                                      Starts the command apart from the connection, so that it survives a restart of the operator, and a
                                      cancel or a timeout can end it. The container needs a shell and a writable /tmp or /dev/shm.
                                    nullable: true
                                    type: boolean
                                  stdin:
                                    description: |-
                                      The standard input, which counts towards the 64 KiB of a job. A container with sh needs head for
                                      it. In one without sh it goes over SPDY, which a gateway may refuse.
                                    nullable: true
                                    type: string
                                  stdinFrom:
                                    description: Takes the standard input from a Secret. The operator needs --allow-secrets.
                                    nullable: true
                                    properties:
                                      key:
                                        description: |-
                                          The key of the value in it. The value is read at each use, and output and messages have *** in
                                          its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                        type: string
                                      secret:
                                        description: The name of a Secret in the task's own namespace.
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    type: object
                                required:
                                - command
                                type: object
                                x-kubernetes-validations:
                                - message: takes only one of stdin and stdinFrom
                                  rule: "!has(self.stdin) || !has(self.stdinFrom)"
                              http:
                                description: |-
                                  Sends a request to the pod, and succeeds on a status from 200 to 299. It follows no redirect. The
                                  header kube-tasks-attempt has a key that stays the same when an unseen request is sent again. A
                                  response that breaks off leaves the outcome unknown, but one with neither a length nor chunks
                                  looks complete.
                                nullable: true
                                properties:
                                  body:
                                    description: The body, as it is to be sent.
                                    nullable: true
                                    type: string
                                  headers:
                                    additionalProperties:
                                      type: string
                                    description: The headers. Whoever can read the task can read them.
                                    nullable: true
                                    type: object
                                  headersFrom:
                                    additionalProperties:
                                      properties:
                                        key:
                                          description: |-
                                            The key of the value in it. The value is read at each use, and output and messages have *** in
                                            its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                          type: string
                                        scheme:
                                          description: A word to go before the value, such as Bearer.
                                          nullable: true
                                          type: string
                                        secret:
                                          description: The name of a Secret in the task's own namespace.
                                          type: string
                                      required:
                                      - key
                                      - secret
                                      type: object
                                    description: |-
                                      Headers whose values are in Secrets, trimmed. The operator needs --allow-secrets, and with
                                      --pod-proxy it cannot send Authorization.
                                    nullable: true
                                    type: object
                                  method:
                                    description: GET, the default, POST, PUT, PATCH or DELETE.
                                    maxLength: 16
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one of GET, POST, PUT, PATCH, DELETE
                                      rule: self.upperAscii() in ["GET", "POST", "PUT", "PATCH", "DELETE"]
                                  path:
                                    description: The path, which may end in a query as in a URL. Defaults to /.
                                    nullable: true
                                    type: string
                                  port:
                                    description: The number or the name of the pod's port.
                                    maximum: 65535.0
                                    minimum: 1.0
                                    x-kubernetes-int-or-string: true
                                  query:
                                    additionalProperties:
                                      type: string
                                    description: The query's names and values, which are encoded.
                                    nullable: true
                                    type: object
                                  scheme:
                                    description: HTTP, the default, or HTTPS, which needs tls.
                                    maxLength: 16
                                    nullable: true
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be one of HTTP, HTTPS
                                      rule: self.upperAscii() in ["HTTP", "HTTPS"]
                                  tls:
                                    description: |-
                                      How HTTPS verifies the pod. It needs ca or insecureSkipVerify. With --pod-proxy the API server
                                      connects, so only the latter works.
                                    nullable: true
                                    properties:
                                      ca:
                                        description: >-
                                          The PEM certificates of the CAs to trust. No others are. The operator needs
                                          --allow-secrets.
                                        nullable: true
                                        properties:
                                          key:
                                            description: |-
                                              The key of the value in it. The value is read at each use, and output and messages have *** in
                                              its place. A task waits for a missing Secret until timeouts.target, and fails on a missing key.
                                            type: string
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - key
                                        - secret
                                        type: object
                                      clientCertificate:
                                        description: >-
                                          A Secret whose tls.crt and tls.key are shown to the pod. The operator needs
                                          --allow-secrets.
                                        nullable: true
                                        properties:
                                          secret:
                                            description: The name of a Secret in the task's own namespace.
                                            type: string
                                        required:
                                        - secret
                                        type: object
                                      insecureSkipVerify:
                                        description: >-
                                          Accepts any certificate, so whoever is on the path can pose as the pod and read
                                          the request.
                                        nullable: true
                                        type: boolean
                                      serverName:
                                        description: |-
                                          The name that the pod's certificate must have, in which $(POD_NAME) stands for the pod's.
                                          Defaults to the pod's IP.
                                        nullable: true
                                        type: string
                                    type: object
                                    x-kubernetes-validations:
                                    - message: takes only one of ca and insecureSkipVerify
                                      rule: "!has(self.ca) || !has(self.insecureSkipVerify) || !self.insecureSkipVerify"
                                required:
                                - port
                                type: object
                              job:
                                description: |-
                                  Runs a batch Job on the pod's node. The template's containers decide the result, and the first
                                  one's log is the output. The Job stays until the task is deleted. The operator needs --allow-jobs.
                                nullable: true
                                properties:
                                  anyNode:
                                    description: Runs on any node that the target pod could run on, and not only on its own.
                                    nullable: true
                                    type: boolean
                                  template:
                                    description: |-
                                      The Job's pod template. It gets the target pod's tolerations, and its containers get
                                      TARGET_POD_NAME, TARGET_POD_IP and TARGET_NODE_NAME.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - template
                                type: object
                              repeatable:
                                description: |-
                                  Two copies of it may run, even at once, so it is retried after a failure or a crash. Otherwise a
                                  failure is final, and an outcome that was not seen waits for a person.
                                nullable: true
                                type: boolean
                              restart:
                                description: |-
                                  Evicts the pod and waits until its successor is available. Write it as {}. If the successor gets
                                  another name, as in a Deployment or a DaemonSet, this must be the last thing that the task does to
                                  the pod, and the job cannot have a finally.
                                nullable: true
                                properties:
                                  outdated:
                                    description: |-
                                      Takes only the pods of an OnDelete StatefulSet or DaemonSet that are behind its template.
                                      Those that are not Ready go first, and are deleted.
                                    nullable: true
                                    type: boolean
                                type: object
                              result:
                                description: |-
                                  Shows the last line of its standard output in status, and in a schedule's lastResult, as for
                                  a backup's name. Whoever can read the task can read that line. Only a success sets it, and
                                  it is cut to 254 bytes.
                                nullable: true
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: needs exactly one of exec, http, restart, job
                              rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) == 1"
                          maxItems: 16
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: needs exactly one of exec, http, restart, job, steps
                        rule: "(has(self.exec) ? 1 : 0) + (has(self.http) ? 1 : 0) + (has(self.restart) ? 1 : 0) + (has(self.job) ? 1 : 0) + (has(self.steps) ? 1 : 0) == 1"
                      - message: set repeatable and discardOutput on each step
                        rule: "!has(self.steps) || !has(self.repeatable) && !has(self.discardOutput)"
                      - message: set result on one step
                        rule: "!has(self.steps) || !has(self.result)"
                    maxItems: 100
                    minItems: 1
                    type: array
                  maxInFlight:
                    description: |-
                      How many pods are worked on at once: a number, or a percentage of the job's pods, rounded
                      down to no less than 1. Defaults to 1. It is at most 200, and fewer if the ledger has no
                      room: about 130 for most tasks, and less for disruptive ones.
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1, or a percentage from 1% to 100%
                      rule: "type(self) == int ? self >= 1 : self.matches(r'^[[:space:]]*([+]?0*([1-9][0-9]*|([1-9][0-9]?|100) ?%))[[:space:]]*$')"
                  maxUnavailable:
                    description: |-
                      How many of the target's pods may be down, for any reason, when a disruptive command takes
                      one down: a number or a percentage. Defaults to 1. If tasks share a workload, the lowest
                      value applies.
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1, or a percentage from 1% to 100%
                      rule: "type(self) == int ? self >= 1 : self.matches(r'^[[:space:]]*([+]?0*([1-9][0-9]*|([1-9][0-9]?|100) ?%))[[:space:]]*$')"
                  notBefore:
                    description: The earliest time at which the task starts.
                    format: date-time
                    nullable: true
                    type: string
                  ownedByTarget:
                    description: |-
                      Whether the target owns the task, so that deleting the target deletes the task too. Defaults
                      to false, since a GitOps tool would apply the task again, and it would run again. It has no
                      effect if another object controls the task, if the task owns its target, or if the two are
                      in different namespaces.
                    nullable: true
                    type: boolean
                  pauseBetweenPods:
                    description: How long to wait after a pod ends before the next starts.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  pool:
                    description: Shares a limit with other tasks, in any namespace.
                    nullable: true
                    properties:
                      maxRunning:
                        description: How many members run at once. Defaults to 1.
                        format: uint32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      name:
                        description: >-
                          Up to 63 lower-case letters, digits and dashes. It means the same pool in every
                          namespace.
                        pattern: ^\s*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\s*$
                        type: string
                      stopAfterFailures:
                        description: |-
                          No further member starts once this many have failed, until a person resumes the pool. It may
                          be up to 100, and 0 means never stop. Defaults to 1.
                        format: uint32
                        maximum: 100.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      wave:
                        description: |-
                          This member starts only when all of a lower wave have succeeded. Defaults to 0. Members that
                          arrive within two seconds of each other are ordered together, for up to 30 seconds. A lower
                          wave that arrives later stops no member that has started. A member that is cancelled or
                          deleted is no failure, but holds the later waves until the pool is resumed. Of the members
                          that are deleted while the operator is down, only a whole wave is missed.
                        format: int32
                        nullable: true
                        type: integer
                    required:
                    - name
                    type: object
                  priority:
                    description: |-
                      Queued tasks with a higher priority start first. Only a repair or the run of a node drain
                      passes one that has started. Defaults to 0. A queued task that is paused, not yet due or
                      outside its window lets others pass.
                    format: int32
                    nullable: true
                    type: integer
                  retries:
                    description: |-
                      How often a pod is tried again after a retryable failure. Defaults to the command's choice.
                      Without one it is 3.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  retryDelay:
                    description: |-
                      The delay before the first retry, which then doubles up to 5m. Defaults to the command's
                      choice. Without one it is 1s.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  settle:
                    description: |-
                      How long a pod must stay available after disruptive work before it counts as back. Defaults
                      to the command's choice, or else to the time by which its readiness probe can lag, or 30s
                      without a probe.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 7d
                      rule: >-
                        self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  shardLabel:
                    description: |-
                      The label of a pod that names its shard. maxUnavailable, the gate, `last` and "one pod" then
                      hold within each shard, and shards go in parallel up to maxInFlight. Defaults to the command's
                      choice, or else the target is one shard.
                    nullable: true
                    type: string
                  stopAfterFailures:
                    description: |-
                      No further pod starts once this many have failed; 0 means never stop. Defaults to 1, and for
                      a read-only job to 0. A job with a failed pod is always the last to run.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  target:
                    description: "The pods that are worked on: a workload's, or all that a selector matches. It cannot be changed."
                    properties:
                      kind:
                        description: >-
                          StatefulSet, DaemonSet or Deployment. Leave it and the name out to go by the
                          selector alone.
                        enum:
                        - StatefulSet
                        - DaemonSet
                        - Deployment
                        - null
                        nullable: true
                        type: string
                      name:
                        description: Its name, in the task's own namespace.
                        minLength: 1
                        nullable: true
                        type: string
                      selector:
                        description: |-
                          Works only on the pods with these labels. A workload's other pods still count for
                          maxUnavailable, and so do those that only NotIn or DoesNotExist leaves out. Alone, it finds
                          all pods of the namespace that have the labels, and they share one budget. Disruptive work
                          then refuses a pod whose workload's template lacks the labels, and the task has no owner. A
                          disrupted pod must get the labels back, or it never counts as available.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: >-
                              matchExpressions is a list of label selector requirements. The requirements are
                              ANDed.
                            items:
                              description: >-
                                A label selector requirement is a selector that contains values, a key, and an
                                operator that relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector applies to.
                                  type: string
                                operator:
                                  description: >-
                                    operator represents a key's relationship to a set of values. Valid operators
                                    are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: >-
                                    values is an array of string values. If the operator is In or NotIn, the values
                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                    array must be empty. This array is replaced during a strategic merge patch.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: >-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                              "key", the operator is "In", and the values array contains only "value". The
                              requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: must be a selector that is not empty
                          rule: >-
                            has(self.matchLabels) && size(self.matchLabels) > 0 ||
                            has(self.matchExpressions) && size(self.matchExpressions) > 0
                    type: object
                    x-kubernetes-validations:
                    - message: needs both kind and name, or neither
                      rule: has(self.kind) == has(self.name)
                    - message: needs a kind and a name, or a selector that is not empty
                      rule: has(self.name) || has(self.selector)
                  timeouts:
                    description: How long each kind of wait may last.
                    nullable: true
                    properties:
                      approval:
                        description: |-
                          A stop for approval. Defaults to no limit. The time starts again after another kind of wait,
                          such as a pause.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      attempt:
                        description: |-
                          One attempt on one pod. Defaults to the command's choice, or else 1h, to which disruptive
                          work adds the pod's termination grace period.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      call:
                        description: One short call to a handler, such as a poll or a gate. Defaults to 30s.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      cleanup:
                        description: How long a pod's cleanup that fails is tried again. Defaults to 5m.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      gate:
                        description: |-
                          A closed gate or guard, pods that are all deferred, a spent budget of unavailable pods, or
                          a refused eviction. Defaults to no limit.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      grace:
                        description: |-
                          How long an attempt that timed out or was cancelled keeps its slot if it is not seen to
                          end. Defaults to 1m.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      hook:
                        description: >-
                          How long an after hook that fails is tried again, even with no retries left.
                          Defaults to 5m.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      pod:
                        description: |-
                          A planned pod that is missing or not Ready, a disrupted pod that does not come back, or a
                          gate that stays closed after the last pod. Defaults to 10m, or to 10s for read-only work.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      target:
                        description: |-
                          A target that is missing, that cannot be claimed, or that a command cannot prepare its job
                          on. Defaults to 5m. During the run, it is how long the target may be unreadable before
                          attempts time out unseen.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      task:
                        description: The whole run, from its admission. Defaults to no limit. Pauses count.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                      unknown:
                        description: A pod with an unknown outcome that nobody settles. Defaults to 24h.
                        maxLength: 100
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 7d
                          rule: >-
                            self.matches(r'^[[:space:]]*([+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                    type: object
                  ttlAfterFailed:
                    description: |-
                      Takes the place of ttlAfterFinished for a task that failed or was cancelled: a duration,
                      or "never".
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 7d, or never
                      rule: >-
                        self.matches(r'^[[:space:]]*((?i:never)|[+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  ttlAfterFinished:
                    description: "Deletes the task this long after its end: a duration, or \"never\", the default."
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 7d, or never
                      rule: >-
                        self.matches(r'^[[:space:]]*((?i:never)|[+]?(0+|([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?),?[[:space:]]*)*([0-9]+([.,][0-9]+)?[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)|(?i:p([0-9]+([.,][0-9]+)?[wd])+|p([0-9]+([.,][0-9]+)?[wd])*t([0-9]+([.,][0-9]+)?[hms])+)))[[:space:]]*$')
                  windows:
                    description: Pods start only while one of these windows is open. Defaults to always.
                    items:
                      description: Hours of the week in which pods may start. Pods in flight finish when it closes.
                      properties:
                        days:
                          description: >-
                            The days on which the window opens, such as Sat, Saturday or Mon-Fri. Defaults
                            to every day.
                          items:
                            maxLength: 100
                            type: string
                            x-kubernetes-validations:
                            - message: must be a day such as Sat, or Mon-Fri
                              rule: >-
                                self.matches(r'^[[:space:]]*((?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)( *[-,] *(?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?))*)[[:space:]]*$')
                          maxItems: 21
                          type: array
                        end:
                          description: When it closes, as HH:MM. A time that is not after the start is on the next day.
                          maxLength: 100
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time such as 22:00
                            rule: >-
                              self.matches(r'^[[:space:]]*(([01]?[0-9]|2[0-3]):[0-5]?[0-9]|24:00)[[:space:]]*$')
                        start:
                          description: When it opens, as HH:MM on the wall clock.
                          maxLength: 100
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time such as 22:00
                            rule: self.matches(r'^[[:space:]]*(([01]?[0-9]|2[0-3]):[0-5]?[0-9])[[:space:]]*$')
                        timeZone:
                          description: An IANA time zone, such as Europe/Berlin or UTC.
                          type: string
                      required:
                      - end
                      - start
                      - timeZone
                      type: object
                    maxItems: 50
                    nullable: true
                    type: array
                  zoneLabel:
                    description: |-
                      The label that names a zone or rack, on a pod or else on its node. Defaults to the target's
                      own. That is usually topology.kubernetes.io/zone.
                    nullable: true
                    type: string
                  zonePolicy:
                    description: How a task moves through zones.
                    enum:
                    - OneAtATime
                    - Across
                    nullable: true
                    type: string
                required:
                - jobs
                - target
                type: object
              timeZone:
                description: An IANA time zone, such as Europe/Berlin. Defaults to UTC.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
            required:
            - schedule
            - template
            type: object
          status:
            default:
              observedGeneration: -1
            description: >-
              A ready-made status of a schedule, to use as it is or to flatten into that of a
              new CRD.
            nullable: true
            properties:
              active:
                description: Up to 20 of its tasks that have not ended, oldest first.
                items:
                  type: string
                type: array
              conditions:
                description: >-
                  Ready, which is False while the schedule is invalid or in trouble, and Stalled
                  while it is invalid.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastResult:
                description: >-
                  How the latest tick whose task has ended went. It outlives that task. A
                  triggered task does not count.
                nullable: true
                properties:
                  outcome:
                    description: Succeeded or Failed. A task that was cancelled counts as failed.
                    type: string
                  output:
                    description: >-
                      The last line of output of a step that keeps that as its result, such as a
                      backup's name.
                    nullable: true
                    type: string
                  scheduleTime:
                    description: Its tick.
                    format: date-time
                    type: string
                  task:
                    description: The task's name.
                    type: string
                required:
                - outcome
                - scheduleTime
                - task
                type: object
              lastScheduleTime:
                description: The last tick for which a task was created.
                format: date-time
                nullable: true
                type: string
              lastSkip:
                description: Which ticks were last skipped, and why.
                nullable: true
                type: string
              lastSuccessTime:
                description: When the task of a tick last succeeded.
                format: date-time
                nullable: true
                type: string
              lastTriggeredTask:
                description: The task that was last created for the annotation kube-tasks.io/trigger.
                nullable: true
                type: string
              nextScheduleTime:
                description: The next tick, unless the schedule is suspended or invalid.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the schedule that this status is about.
                format: int64
                nullable: true
                type: integer
              skippedTicks:
                description: How many ticks have got no task, apart from those of a suspension.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PodTaskSchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: taskoutputs.kube-tasks.io
spec:
  group: kube-tasks.io
  names:
    kind: TaskOutput
    plural: taskoutputs
    singular: taskoutput
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: What pods have printed for a task. `kubectl task logs` shows it.
        properties:
          spec:
            description: The output of some of a task's pods.
            properties:
              tails:
                additionalProperties:
                  description: The end of one stream of one pod.
                  properties:
                    attempt:
                      default: ""
                      description: The attempt that printed last.
                      type: string
                    attemptOffset:
                      default: 0
                      description: Where in the stream that attempt begins.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    bytes:
                      default: ""
                      description: In base64.
                      type: string
                    dropped:
                      default: 0
                      description: How many bytes came before these.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    exitCode:
                      description: "On stderr: the exit code of the work's last command, if that has failed."
                      format: int32
                      nullable: true
                      type: integer
                    lost:
                      default: false
                      description: Some of the stream could not be read.
                      type: boolean
                    rewrites:
                      default: 0
                      description: How often a retry has taken the bytes of an earlier attempt out.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    step:
                      default: 0
                      description: The step that printed last, counted from 0.
                      format: uint
                      minimum: 0.0
                      type: integer
                  type: object
                description: >-
                  The end of each stream, under JOB.POD.stdout or JOB.POD.stderr, where JOB
                  counts from 0.
                type: object
                x-kubernetes-map-type: atomic
            required:
            - tails
            type: object
        required:
        - spec
        title: TaskOutput
        type: object
    served: true
    storage: true
