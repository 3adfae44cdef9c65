# Generated from trimtab.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: profileanalyses.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: ProfileAnalysis
    singular: profileanalysis
    plural: profileanalyses
    shortNames:
    - pa
    categories:
    - trimtab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Verdict
      type: string
      jsonPath: .status.summary.verdict
    - name: Rank
      type: integer
      jsonPath: .status.summary.findings[0].ranks[0]
    - name: Lost
      type: number
      jsonPath: .status.summary.findings[0].lostSeconds
    - name: Step
      type: number
      jsonPath: .status.summary.stepSeconds
      priority: 1
    - name: Findings
      type: integer
      jsonPath: .status.summary.findingCount
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Names the slow card of a job, and its cause, from profiler output.
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 40
          message: the name must have at most 40 characters
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The profiler output to analyse.
            properties:
              profiles:
                description: 'Ascend PyTorch Profiler or Kineto output of one job: a folder, searched at any depth, or a tar
                  or zip archive.'
                properties:
                  configMap:
                    description: In a ConfigMap (up to 1 MiB).
                    properties:
                      name:
                        description: Name of the ConfigMap.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                        description: 'One key of the ConfigMap. Default: all of them, as the files of a folder.'
                    required: &id001
                    - name
                    type: object
                  volume:
                    description: On a volume, which a Job mounts read-only.
                    properties:
                      claimName:
                        description: Name of the claim.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      path:
                        description: 'A file or folder inside the volume. Default: its root.'
                        maxLength: 1024
                        type: string
                        default: ''
                    required: &id002
                    - claimName
                    type: object
                    x-kubernetes-validations:
                    - &id003
                      message: path must be relative to the volume and must not contain '..'
                      rule: '!self.path.startsWith(''/'') && !(''/'' + self.path + ''/'').contains(''/../'')'
                type: object
                x-kubernetes-validations:
                - &id004
                  message: set exactly one of configMap, volume
                  rule: '[has(self.configMap), has(self.volume)].filter(x, x).size() == 1'
              rankTable:
                description: The job's HCCL rank table (hccl.json), by which ranks are given as node and device.
                properties:
                  configMap:
                    description: In a ConfigMap (up to 1 MiB).
                    properties:
                      name:
                        description: Name of the ConfigMap.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                        description: 'One key of the ConfigMap. Default: all of them, as the files of a folder.'
                    required: *id001
                    type: object
                  volume:
                    description: On a volume, which a Job mounts read-only.
                    properties:
                      claimName:
                        description: Name of the claim.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      path:
                        description: 'A file or folder inside the volume. Default: its root.'
                        maxLength: 1024
                        type: string
                        default: ''
                    required: *id002
                    type: object
                    x-kubernetes-validations:
                    - *id003
                type: object
                x-kubernetes-validations:
                - *id004
              baseline:
                description: The profiler output of a good run of the same job, to find what got slower, even on every rank.
                properties:
                  configMap:
                    description: In a ConfigMap (up to 1 MiB).
                    properties:
                      name:
                        description: Name of the ConfigMap.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                        description: 'One key of the ConfigMap. Default: all of them, as the files of a folder.'
                    required: *id001
                    type: object
                  volume:
                    description: On a volume, which a Job mounts read-only.
                    properties:
                      claimName:
                        description: Name of the claim.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      path:
                        description: 'A file or folder inside the volume. Default: its root.'
                        maxLength: 1024
                        type: string
                        default: ''
                    required: *id002
                    type: object
                    x-kubernetes-validations:
                    - *id003
                type: object
                x-kubernetes-validations:
                - *id004
              compare:
                items:
                  minimum: 0
                  type: integer
                maxItems: 2
                minItems: 2
                type: array
                description: Two ranks to set side by side.
              interval:
                maxLength: 21
                pattern: ^([0-9]{1,6}[smh]){1,3}$
                type: string
                description: How often to analyse the newest capture on the volume, such as 10m. A ConfigMap is analysed when
                  it changes.
              output:
                description: Where to write all result files, those too big for a ConfigMap included.
                properties:
                  volume:
                    description: A folder on a volume, made if it is missing.
                    properties:
                      claimName:
                        description: Name of the claim.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      path:
                        description: 'A file or folder inside the volume. Default: its root.'
                        maxLength: 1024
                        type: string
                        default: ''
                    required: *id002
                    type: object
                    x-kubernetes-validations:
                    - *id003
                required:
                - volume
                type: object
              job:
                description: Size, place and identity of the Job's pods.
                properties:
                  cpu:
                    minimum: 1
                    maxLength: 20
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGT]i|[MGT])?$
                    x-kubernetes-int-or-string: true
                    description: CPU that each pod requests, such as 2 or 500m.
                    default: 500m
                  memory:
                    description: Memory request and limit of each pod.
                    maxLength: 20
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGT]i|[MGT])?$
                    type: string
                    default: 2Gi
                  deadline:
                    description: How long the Job may take, waiting for a node included.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 1h
                  keepFor:
                    description: How long the finished Job and its log stay, once its result is stored.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 10m
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                    default: {}
                  tolerations:
                    description: Node taints that the pods accept.
                    items:
                      description: A node taint that the pod accepts, as in a pod's spec.
                      properties:
                        key:
                          type: string
                          description: 'The taint''s key. Default: every key.'
                        operator:
                          description: Whether the taint's value must equal `value`.
                          enum:
                          - Equal
                          - Exists
                          type: string
                          default: Equal
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                          description: 'The taint''s effect. Default: every effect.'
                      type: object
                    maxItems: 32
                    type: array
                    default: []
                  runAsUser:
                    exclusiveMaximum: true
                    minimum: 0
                    type: integer
                    description: User id, for files that only their owner may read, such as MindIE's dumps. The admin lists
                      the allowed ids.
                    maximum: 2147483648
                  runAsGroup:
                    exclusiveMaximum: true
                    minimum: 0
                    type: integer
                    description: 'Group id, from the same list. Default: the user id.'
                    maximum: 2147483648
                type: object
                default:
                  cpu: 500m
                  memory: 2Gi
                  deadline: 1h
                  keepFor: 10m
                  nodeSelector: {}
                  tolerations: []
            required:
            - profiles
            type: object
          status:
            description: The state of the analysis.
            properties:
              observedGeneration:
                description: The last generation of the spec that ended Ready or Stalled.
                type: integer
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    type:
                      description: Ready is always present. Reconciling (working or retrying) and Stalled (needs a person)
                        only while true.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one CamelCase word.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configMap:
                type: string
                description: The ConfigMap that holds the result.
              leftOut:
                items:
                  type: string
                type: array
                description: Result files that were too big for the ConfigMap, even gzipped.
              warnings:
                items:
                  type: string
                type: array
                description: What was odd about the input, without stopping the work.
              job:
                type: string
                description: The Job that is computing the result.
              failure:
                description: Work that ended in a way that trying again would not change.
                properties:
                  attempt:
                    description: Identifies its inputs and Job options.
                    type: string
                  reason:
                    description: The cause, as one CamelCase word.
                    type: string
                  message:
                    description: The cause and the fix, for people.
                    type: string
                required:
                - attempt
                - reason
                - message
                type: object
              lastHandledReconcileAt:
                type: string
                description: The last value of the annotation trimtab.dev/requested-at that was acted on.
              summary:
                description: The verdict. Long lists are cut here; analysis.json holds them whole.
                properties:
                  verdict:
                    description: The kind of the costliest finding, or Healthy, or Inconclusive if too little of the job was
                      seen.
                    type: string
                  findings:
                    description: Costliest first.
                    items:
                      description: One thing that costs the job time.
                      properties:
                        kind:
                          enum: &id007
                          - SlowCompute
                          - HostBound
                          - SlowLink
                          - LateRank
                          - ExpertImbalance
                          - StageImbalance
                          - OperatorJitter
                          - SequenceImbalance
                          - MoreWork
                          type: string
                          description: The class of cause. LateRank means that the others wait for the rank, and the cause
                            was not captured.
                        ranks:
                          description: The global ranks at fault; for a link, its ends.
                          items:
                            type: integer
                          type: array
                        lostSeconds:
                          description: Time that this adds to each step of those ranks. Findings can hide each other, so these
                            do not add up.
                          type: number
                        gainSeconds:
                          type: number
                          description: By how much the job's step would be shorter with this alone fixed. Simulated, by replaying
                            the profile.
                        jobWide:
                          type: boolean
                          description: True if the ranks share the cause, so that none of them is to blame.
                        cause:
                          description: What is wrong, in one sentence.
                          type: string
                        evidence:
                          description: The measurements that show it.
                          items:
                            type: string
                          type: array
                        advice:
                          description: What to do next.
                          type: string
                        speedPercent:
                          type: integer
                          description: 'For a slow chip: its speed, as an ExpertPlacement''s `topology.deviceSpeeds` takes
                            it.'
                        locations:
                          items:
                            description: Where a rank runs.
                            properties:
                              rank:
                                description: The global rank.
                                type: integer
                              node:
                                description: The server, as the rank table or the profile names it.
                                type: string
                              device:
                                type: integer
                                description: The device on that server.
                              host:
                                type: string
                                description: The process's own host name or address, if that is another; in Kubernetes it
                                  is the pod's.
                            required:
                            - rank
                            - node
                            type: object
                          type: array
                          description: Node and device of the ranks, where known.
                      required:
                      - kind
                      - ranks
                      - lostSeconds
                      - cause
                      - evidence
                      - advice
                      type: object
                    type: array
                  findingCount:
                    description: How many findings there are in all.
                    type: integer
                  notJudged:
                    description: What the profile cannot show, and the profiler setting that would.
                    items:
                      type: string
                    type: array
                  profiledRanks:
                    description: Ranks that were read.
                    type: integer
                  worldSize:
                    type: integer
                    description: Ranks in the job, if the profile tells.
                  steps:
                    description: Steps that were analysed. A capture without step marks counts as one.
                    type: integer
                  stepSeconds:
                    description: The median rank's mean step, on the device.
                    type: number
                  overlap:
                    description: By rank.
                    items:
                      description: Where one rank's mean step goes. Computing, exposed communication and free time add up
                        to the step.
                      properties:
                        rank:
                          description: The global rank.
                          type: integer
                        computingSeconds:
                          description: Kernels were running.
                          type: number
                        exposedCommunicationSeconds:
                          description: Only communication was running.
                          type: number
                        hiddenCommunicationSeconds:
                          description: Communication ran beside kernels; part of the computing time.
                          type: number
                        freeSeconds:
                          description: The device was idle.
                          type: number
                        waitSeconds:
                          description: Spent inside collectives, MoE dispatch and combine, and pipeline transfers, waiting
                            for a profiled rank.
                          type: number
                      required:
                      - rank
                      - computingSeconds
                      - exposedCommunicationSeconds
                      - hiddenCommunicationSeconds
                      - freeSeconds
                      - waitSeconds
                      type: object
                    type: array
                  gainSeconds:
                    type: number
                    description: By how much a step would be shorter with all findings fixed. Simulated, by replaying the
                      profile.
                  baseline:
                    description: This run against a good one.
                    properties:
                      stepSeconds:
                        description: The baseline's step.
                        type: number
                      differences:
                        description: The largest, on the mean rank; what grew most comes first.
                        items:
                          description: One part of a step, in two runs or on two ranks.
                          properties:
                            part:
                              enum: &id005
                              - Kernel
                              - Communication
                              - Wait
                              - Free
                              type: string
                              description: Communication is without the waiting for profiled ranks, which is Wait.
                            name:
                              type: string
                              description: The kernel or the collective.
                            referenceSeconds:
                              description: In a step of the baseline, or of the first rank.
                              type: number
                            seconds:
                              description: In a step of this run, or of the second rank.
                              type: number
                          required: &id006
                          - part
                          - referenceSeconds
                          - seconds
                          type: object
                        type: array
                    required:
                    - stepSeconds
                    - differences
                    type: object
                  comparison:
                    description: One rank against another.
                    properties:
                      ranks:
                        description: The two ranks.
                        items:
                          type: integer
                        type: array
                      differences:
                        description: The largest; what takes the second rank longest beyond the first comes first.
                        items:
                          description: One part of a step, in two runs or on two ranks.
                          properties:
                            part:
                              enum: *id005
                              type: string
                              description: Communication is without the waiting for profiled ranks, which is Wait.
                            name:
                              type: string
                              description: The kernel or the collective.
                            referenceSeconds:
                              description: In a step of the baseline, or of the first rank.
                              type: number
                            seconds:
                              description: In a step of this run, or of the second rank.
                              type: number
                          required: *id006
                          type: object
                        type: array
                      divergence:
                        type: string
                        description: Where one falls behind the other, if they share a collective.
                    required:
                    - ranks
                    - differences
                    type: object
                  captureId:
                    type: string
                    description: 'With `spec.interval`: what tells this capture from the job''s others.'
                required:
                - verdict
                - findings
                - findingCount
                - notJudged
                - profiledRanks
                - steps
                - stepSeconds
                - overlap
                type: object
              suspects:
                items:
                  description: A rank that the latest capture blames.
                  properties:
                    kind:
                      enum: *id007
                      type: string
                      description: The kind of the finding.
                    rank:
                      description: The global rank.
                      type: integer
                    host:
                      type: string
                      description: The server, as the rank table or the profile names it.
                    node:
                      type: string
                      description: The Kubernetes node, as it was when the capture was analysed.
                    pod:
                      type: string
                      description: Its pod, found in this namespace by the host name or address.
                    captures:
                      description: In how many captures in a row it has had this finding. From 2 on it is exported, for the
                        alert.
                      type: integer
                    command:
                      type: string
                      description: Takes the node out of service. Trimtab never runs it.
                  required:
                  - kind
                  - rank
                  - captures
                  type: object
                type: array
                description: The ranks that the costliest findings blame, with their pods and nodes.
              history:
                items:
                  description: What one capture showed.
                  properties:
                    captureId:
                      description: As in the summary.
                      type: string
                    analysedAt:
                      description: When it was analysed.
                      format: date-time
                      type: string
                    verdict:
                      description: As in the summary.
                      type: string
                    stepSeconds:
                      description: The median rank's mean step.
                      type: number
                    profiledRanks:
                      description: Ranks that were read.
                      type: integer
                    blamed:
                      description: Its suspects.
                      items:
                        description: A rank that a finding names.
                        properties:
                          kind:
                            enum: *id007
                            type: string
                            description: The kind of the finding.
                          rank:
                            description: The global rank.
                            type: integer
                          host:
                            type: string
                            description: The server, as the rank table or the profile names it.
                          node:
                            type: string
                            description: The Kubernetes node, as it was when the capture was analysed.
                        required:
                        - kind
                        - rank
                        type: object
                      type: array
                  required:
                  - captureId
                  - analysedAt
                  - verdict
                  - stepSeconds
                  - profiledRanks
                  - blamed
                  type: object
                type: array
                description: 'With `spec.interval`: the last ten captures, oldest first.'
              checkedAt:
                format: date-time
                type: string
                description: 'With `spec.interval`: when the volume was last searched for a new capture.'
            type: object
            default:
              observedGeneration: -1
