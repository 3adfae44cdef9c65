# Generated from trimtab.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: expertplacements.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: ExpertPlacement
    singular: expertplacement
    plural: expertplacements
    shortNames:
    - xp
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
    - name: Revision
      type: string
      jsonPath: .status.revision
    - name: Before
      type: number
      jsonPath: .status.summary.imbalance.before
    - name: After
      type: number
      jsonPath: .status.summary.imbalance.after
    - name: Latest
      type: number
      jsonPath: .status.imbalance.live
    - name: Proposed
      type: string
      jsonPath: .status.proposedRevision
    - name: Observed
      type: number
      jsonPath: .status.observation.imbalance
      priority: 1
    - name: Bound
      type: number
      jsonPath: .status.summary.imbalance.lowerBound
      priority: 1
    - name: Rollout
      type: string
      jsonPath: .status.rollout.state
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
        description: Places MoE experts on devices from their measured hotness, and publishes the table as a ConfigMap.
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
            description: The traffic to place for, the devices to place on, and how a new table reaches them.
            properties:
              engine:
                enum:
                - MindIE
                - VLLMAscend
                - SGLang
                - VLLM
                - TensorRTLLM
                type: string
                description: The engine that loads the table; decides its format and rules.
                default: MindIE
              engineVersion:
                pattern: ^v?[0-9]{1,6}[.][0-9]{1,6}[-+._a-zA-Z0-9]{0,40}$
                type: string
                description: 'The engine''s version, such as "0.35.0"; chooses the table''s format and the engine''s choice
                  of replica. Default: for VLLMAscend, those up to 0.23.'
              model:
                description: The model that is served. Hotness and tables must match it, and it gives the dense and draft
                  layers.
                properties:
                  preset:
                    enum:
                    - gpt-7b
                    - gpt-13b
                    - gpt-22b
                    - gpt-175b
                    - llama-7b
                    - llama-65b
                    - llama3-8b
                    - llama3-70b
                    - llama3-405b
                    - mixtral-8x7b
                    - qwen3-30b-a3b
                    - qwen3-235b-a22b
                    - deepseek-v3
                    - kimi-k2
                    - gpt-oss-120b
                    - glm-4.5
                    type: string
                    description: A well-known model.
                  config:
                    description: A Hugging Face config.json.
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
                    - message: set exactly one of configMap, volume
                      rule: '[has(self.configMap), has(self.volume)].filter(x, x).size() == 1'
                  layers:
                    maximum: 1024
                    minimum: 1
                    type: integer
                    description: Transformer layers.
                  hidden:
                    maximum: 1048576
                    minimum: 1
                    type: integer
                    description: Hidden size.
                  ffn:
                    maximum: 1048576
                    minimum: 1
                    type: integer
                    description: 'Inner width of a dense MLP. Default: 4 x hidden.'
                  heads:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: Attention heads.
                  kvHeads:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: 'Key and value heads; fewer than `heads` is grouped-query attention. Default: heads.'
                  headSize:
                    maximum: 1048576
                    minimum: 1
                    type: integer
                    description: 'Size of one head. Default: hidden / heads.'
                  vocab:
                    maximum: 16777216
                    minimum: 1
                    type: integer
                    description: 'Vocabulary size. Default: 51200.'
                  gatedMLP:
                    type: boolean
                    description: 'Whether MLPs have three matrices, as with SwiGLU. Default: false.'
                  tiedEmbeddings:
                    type: boolean
                    description: 'Whether the output layer shares the embedding''s weights. Default: true unless gatedMLP,
                      as in GPT and LLaMA.'
                  experts:
                    maximum: 65536
                    minimum: 0
                    type: integer
                    description: 'Routed experts in each MoE layer. Default: 0, a dense model.'
                  topK:
                    maximum: 65536
                    minimum: 1
                    type: integer
                    description: 'Routed experts that each token visits. Default: 2.'
                  expertFFN:
                    maximum: 1048576
                    minimum: 1
                    type: integer
                    description: 'Inner width of one routed expert. Default: ffn.'
                  sharedExpertFFN:
                    maximum: 1048576
                    minimum: 0
                    type: integer
                    description: 'Inner width of all shared experts together. Default: 0.'
                  denseLayers:
                    maximum: 1024
                    minimum: 0
                    type: integer
                    description: 'Leading layers of a MoE model that have a dense MLP. Default: 0.'
                  moeEveryNthLayer:
                    maximum: 1024
                    minimum: 1
                    type: integer
                    description: 'After the leading dense layers: 2 if every other layer has experts. Default: 1.'
                  nodesPerToken:
                    maximum: 65536
                    minimum: 1
                    type: integer
                    description: 'Node-limited routing: the most nodes among which a token chooses its experts. Default: any.'
                  draftLayers:
                    maximum: 16
                    minimum: 0
                    type: integer
                    description: 'Multi-token prediction layers, which training runs after the others. Default: 0.'
                  slidingWindow:
                    description: Layers in which a token attends only to those just before it.
                    properties:
                      tokens:
                        description: The window's length.
                        maximum: 16777216
                        minimum: 1
                        type: integer
                      everyNthLayer:
                        description: 1 if every layer has the window, 2 if every other does.
                        maximum: 1024
                        minimum: 1
                        type: integer
                        default: 1
                      layers:
                        maximum: 1024
                        minimum: 1
                        type: integer
                        description: How many layers have it, for any other pattern. It replaces everyNthLayer.
                    required:
                    - tokens
                    type: object
                  latentAttention:
                    description: Set for DeepSeek-style attention.
                    properties:
                      queryRank:
                        description: Width of the compressed query; 0 if queries are not compressed.
                        maximum: 1048576
                        minimum: 0
                        type: integer
                        default: 1536
                      kvRank:
                        description: Width of the compressed keys and values.
                        maximum: 1048576
                        minimum: 1
                        type: integer
                        default: 512
                      ropeSize:
                        description: Rotary dimensions that each query and key head has on top of `headSize`.
                        maximum: 1048576
                        minimum: 0
                        type: integer
                        default: 64
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set preset or config, not both
                  rule: '!(has(self.preset) && has(self.config))'
                - message: set preset, or config, or all of layers, hidden and heads
                  rule: has(self.preset) || has(self.config) || (has(self.layers) && has(self.hidden) && has(self.heads))
              phase:
                enum:
                - Decode
                - Prefill
                type: string
                description: The phase whose traffic is used.
                default: Decode
              hotness:
                description: Where the traffic comes from.
                properties:
                  configMap:
                    description: A ConfigMap made by `trimtab hotness pack`, or holding any small dump.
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
                    description: A dump on a volume, read by a Job.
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
                  collectors:
                    description: Live traffic.
                    properties:
                      selector:
                        description: The pods, in this namespace.
                        properties:
                          matchLabels:
                            additionalProperties:
                              pattern: ^[-._a-zA-Z0-9]*$
                              type: string
                            description: Labels that a pod must have.
                            maxProperties: 16
                            minProperties: 1
                            type: object
                        required:
                        - matchLabels
                        type: object
                      window:
                        description: How much recent traffic to place for.
                        maxLength: 21
                        pattern: ^([0-9]{1,6}[smh]){1,3}$
                        type: string
                        default: 30m
                      port:
                        description: The port that the collectors listen on.
                        maximum: 65535
                        minimum: 1024
                        type: integer
                        default: 9464
                    required:
                    - selector
                    type: object
                  recordedUnder:
                    description: The table that was live during the dump; needed when the dump counts by slot and a table
                      was loaded.
                    properties:
                      revision:
                        maxLength: 11
                        pattern: ^r[0-9a-f]{10}$
                        type: string
                        description: A revision of this placement.
                      configMap:
                        description: A table made elsewhere.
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
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of revision, configMap
                      rule: '[has(self.revision), has(self.configMap)].filter(x, x).size() == 1'
                  skipWindows:
                    description: Leading windows to ignore, such as warm-up passes.
                    minimum: 0
                    type: integer
                    default: 0
                  cells:
                    pattern: ^[A-Za-z]{1,3}[1-9][0-9]{0,5}:[A-Za-z]{1,3}[1-9][0-9]{0,5}$
                    type: string
                    description: 'Where the counts are in a CSV of totals, such as B2:I4, with a row for each layer. Default:
                      told by structure.'
                type: object
                x-kubernetes-validations:
                - message: set exactly one of configMap, volume, collectors
                  rule: '[has(self.configMap), has(self.volume), has(self.collectors)].filter(x, x).size() == 1'
              topology:
                description: The devices of one serving instance.
                properties:
                  hardware:
                    description: Decides how many devices a node has, and what crossing nodes costs.
                    enum:
                    - a2
                    - a2-800t
                    - a3
                    - a3-node
                    - a100
                    - b200
                    - gb200
                    - h20
                    - h100
                    - h200
                    - h800
                    type: string
                    default: a2
                  devices:
                    description: The whole expert-parallel group (MindIE's moe_ep), shared-expert devices and excluded devices
                      included.
                    maximum: 4096
                    minimum: 1
                    type: integer
                  nodes:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: 'Default: derived from the hardware.'
                  tensorParallel:
                    description: The engine's tensor-parallel size, on which the choice of replica depends in vLLM-Ascend
                      0.19 to 0.26.
                    maximum: 4096
                    minimum: 1
                    type: integer
                    default: 1
                  excludedDevices:
                    description: Devices to plan without. The table is for the others, renumbered in order.
                    items:
                      exclusiveMaximum: true
                      minimum: 0
                      type: integer
                      maximum: 4096
                    maxItems: 4096
                    type: array
                    default: []
                  deviceSpeeds:
                    description: Devices that should get less or more work.
                    items:
                      description: A device that is slower or faster than the rest.
                      properties:
                        device:
                          description: Its rank in the expert-parallel group.
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          maximum: 4096
                        speedPercent:
                          description: Its speed; 100 is normal, and 80 gets it 80% of a normal share of the work.
                          maximum: 1000
                          minimum: 1
                          type: integer
                      required:
                      - device
                      - speedPercent
                      type: object
                    maxItems: 4096
                    type: array
                    default: []
                required:
                - devices
                type: object
              redundantExperts:
                maximum: 65536
                minimum: 0
                type: integer
                description: 'Extra slots per layer, over all devices. Default: the fewest that give every device the same
                  number.'
              sharedExpert:
                description: Where the model's shared expert runs.
                properties:
                  mode:
                    enum:
                    - Internal
                    - Mixed
                    - External
                    type: string
                    description: 'Internal: on every device, outside the table. Mixed: placed like a routed expert. External:
                      on own devices.'
                    default: Internal
                  devices:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: 'With External: the number of leading devices that hold only the shared expert.'
                  topK:
                    maximum: 64
                    minimum: 1
                    type: integer
                    description: 'With Mixed: routed experts per token, which sets the shared expert''s load. Default: the
                      hotness''s, or 8.'
                type: object
                x-kubernetes-validations:
                - message: devices is required with mode External, and allowed only there
                  rule: (self.mode == 'External') == has(self.devices)
                default:
                  mode: Internal
              draftLayers:
                description: MTP layers to add because the hotness lacks them.
                maximum: 16
                minimum: 0
                type: integer
                default: 0
              denseLayers:
                maximum: 64
                minimum: 0
                type: integer
                description: 'The model''s dense layers, before its MoE layers. SGLang''s table has rows for them, and vLLM
                  and TensorRT-LLM count them. Default: as `model` or the hotness says.'
              solver:
                description: How to search for the table.
                properties:
                  algorithm:
                    enum:
                    - Level1
                    - Level2
                    - C2LB
                    - C2LBDynamic
                    type: string
                    description: Level1 is quick and Level2 is best. C2LB also lowers cross-node traffic; C2LBDynamic seeds
                      online balancing.
                    default: Level2
                  split:
                    enum:
                    - Engine
                    - Even
                    - Nearest
                    type: string
                    description: 'How an expert''s tokens divide among its replicas: by the engine''s real rule, evenly, or
                      to the one on the sender''s device or else its node (Nearest: SGLang with an all-to-all backend such
                      as DeepEP).'
                    default: Engine
                  seed:
                    description: The same seed and input give the same table.
                    exclusiveMaximum: true
                    minimum: 0
                    type: integer
                    maximum: 2147483648
                    default: 0
                  routingGroups:
                    minimum: 1
                    type: integer
                    description: Keep each of this many groups of consecutive experts on one node (8 for DeepSeek-V3), for
                      prefill.
                type: object
                default:
                  algorithm: Level2
                  split: Engine
                  seed: 0
              rebalance:
                description: When a new table is worth a restart.
                properties:
                  interval:
                    description: How often the live table is scored on fresh traffic from collectors.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 1h
                  cooldown:
                    description: The least time between two tables published for traffic from collectors.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 6h
                  minGainPercent:
                    description: A new table must lower the imbalance by this share, or the current one stays.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 2
                  maxMovedPercent:
                    description: The largest share of slots that may get an expert which their device did not hold before.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 100
                  maxMovedPerDevice:
                    maximum: 4096
                    minimum: 0
                    type: integer
                    description: The most new experts that one device takes in one layer; the busiest link sets the time of
                      a move.
                  maxPayback:
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    description: Keep the current table if a new one's shorter steps would not make up for `serving.restart`
                      within this time at full load. Needs `model`.
                type: object
                default:
                  interval: 1h
                  cooldown: 6h
                  minGainPercent: 2
                  maxMovedPercent: 100
              serving:
                description: How the instance serves. With `model`, gains are also given in simulated step time, on `topology.hardware`.
                properties:
                  weights:
                    enum: &id004
                    - BF16
                    - FP8
                    - INT8
                    type: string
                    description: With FP8 or INT8, matrix products and dispatched tokens are 8-bit too.
                    default: BF16
                  cache:
                    enum: *id004
                    type: string
                    description: The type of cached keys and values.
                    default: BF16
                  attentionTP:
                    description: Tensor-parallel size of attention and dense MLPs; data parallelism takes the rest.
                    maximum: 1024
                    minimum: 1
                    type: integer
                    default: 1
                  nodesPerToken:
                    maximum: 4096
                    minimum: 1
                    type: integer
                    description: 'The most nodes that the router sends a token to in the default layout: 4 for DeepSeek-V3
                      on 8 nodes. A table that scatters a node''s experts loses the limit. Default: the model''s.'
                  twoBatchOverlap:
                    description: Split a step in two, and compute one half while the other's tokens travel.
                    type: boolean
                    default: false
                  draftTokens:
                    description: Tokens that a draft layer proposes for each request and step, as in multi-token prediction.
                    maximum: 16
                    minimum: 0
                    type: integer
                    default: 0
                  acceptancePercent:
                    description: How often a draft token is accepted, if those before it were. It changes tokens a second,
                      not a step's time.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 70
                  decode:
                    description: A step that gives each running request one token, and checks its draft tokens.
                    properties:
                      batch:
                        description: Running requests for each device.
                        maximum: 65536
                        minimum: 1
                        type: integer
                        default: 32
                      contextLength:
                        description: Tokens that a request has in its cache, on average.
                        maximum: 16777216
                        minimum: 1
                        type: integer
                        default: 4096
                    type: object
                    default:
                      batch: 32
                      contextLength: 4096
                  prefill:
                    description: A step that reads prompts.
                    properties:
                      tokens:
                        description: Prompt tokens in one step, for each device.
                        maximum: 1048576
                        minimum: 1
                        type: integer
                        default: 4096
                      promptLength:
                        description: Tokens in a prompt, on average.
                        maximum: 16777216
                        minimum: 1
                        type: integer
                        default: 4096
                    type: object
                    default:
                      tokens: 4096
                      promptLength: 4096
                  restart:
                    description: How long the instance serves nothing while it restarts with a new table.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 10m
                type: object
              approval:
                description: With Manual, a new table stays proposed until `revision` names it.
                enum:
                - Automatic
                - Manual
                type: string
                default: Automatic
              revision:
                maxLength: 11
                pattern: ^r[0-9a-f]{10}$
                type: string
                description: 'Makes this revision the live one: to approve, pin or roll back.'
              historyLimit:
                description: Revisions to keep. The live, previous and proposed ones are never pruned, nor any that is mounted.
                maximum: 50
                minimum: 1
                type: integer
                default: 5
              rollout:
                description: What happens to serving pods when the table changes.
                properties:
                  strategy:
                    description: Restart moves the workloads labelled trimtab.dev/placement=<name> to the table, one instance
                      at a time. Live has the plugin in the pods with that label move the weights while they serve.
                    enum:
                    - None
                    - Restart
                    - Live
                    type: string
                    default: None
                  readyTimeout:
                    description: How long an instance may take to come back ready, or to confirm a live change, before it
                      is put back.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 30m
                  live:
                    description: 'The pace and gates of `strategy: Live`, in place of `rebalance`''s: such a change costs
                      seconds.'
                    properties:
                      interval:
                        description: How often the live table is scored on fresh traffic.
                        maxLength: 21
                        pattern: ^([0-9]{1,6}[smh]){1,3}$
                        type: string
                        default: 1m
                      cooldown:
                        description: The least time between two tables.
                        maxLength: 21
                        pattern: ^([0-9]{1,6}[smh]){1,3}$
                        type: string
                        default: 5m
                      minGainPercent:
                        description: A new table must lower the whole model's imbalance by this share, or the current one
                          stays.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 0
                      maxMovedPercent:
                        description: The largest share of slots that may get an expert which their device did not hold before.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 100
                      maxMovedPerDevice:
                        maximum: 4096
                        minimum: 0
                        type: integer
                        description: 'The most new experts that one device takes in one layer; the busiest link sets the time
                          of a move. Default: `rebalance`''s.'
                      moveCostPercent:
                        description: 'What moves must pay: moving a share m of a layer''s slots must lower its forecast imbalance
                          by m x m times this. Raise it for fewer moves.'
                        maximum: 1000
                        minimum: 1
                        type: integer
                        default: 15
                    type: object
                    default:
                      interval: 1m
                      cooldown: 5m
                      minGainPercent: 0
                      maxMovedPercent: 100
                      moveCostPercent: 15
                  minAvailable:
                    description: Instances that must stay ready while another restarts.
                    minimum: 0
                    type: integer
                    default: 0
                  group:
                    maxLength: 40
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                    description: Placements of one group in this namespace, such as prefill and decode, take turns.
                  windows:
                    description: 'A change begins only while one of these is open. Default: at any time.'
                    items:
                      description: A recurring stretch of time.
                      properties:
                        schedule:
                          description: When it opens, in cron's five fields.
                          maxLength: 100
                          type: string
                        duration:
                          description: How long it stays open.
                          maxLength: 21
                          pattern: ^([0-9]{1,6}[smh]){1,3}$
                          type: string
                        timeZone:
                          description: A name from the tz database, such as Asia/Shanghai.
                          maxLength: 64
                          type: string
                          default: UTC
                      required:
                      - schedule
                      - duration
                      type: object
                    maxItems: 16
                    type: array
                    default: []
                type: object
                default:
                  strategy: None
                  readyTimeout: 30m
                  live:
                    cooldown: 5m
                    interval: 1m
                    maxMovedPercent: 100
                    minGainPercent: 0
                    moveCostPercent: 15
                  minAvailable: 0
                  windows: []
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
              suspend:
                description: Pauses solving, repair and rollout.
                type: boolean
                default: false
            required:
            - hotness
            - topology
            type: object
          status:
            description: The live table, and how it came to be.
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
              revision:
                maxLength: 11
                pattern: ^r[0-9a-f]{10}$
                type: string
                description: The live revision.
              previousRevision:
                maxLength: 11
                pattern: ^r[0-9a-f]{10}$
                type: string
                description: The revision that was live before it. It is never pruned, so there is always one to go back to.
              mirror:
                type: string
                description: The ConfigMap that always holds the live table, for single-pod instances.
              proposedRevision:
                maxLength: 11
                pattern: ^r[0-9a-f]{10}$
                type: string
                description: A newer table that waits for `spec.revision` to name it, or for the workloads to fit it.
              imbalance:
                description: Predicted for the traffic of the latest solve.
                properties:
                  live:
                    type: number
                    description: Of the live table. Absent if another table was live during that solve.
                  proposed:
                    type: number
                    description: Of the proposed table.
                type: object
              summary:
                description: Of the live revision, on the traffic that it was last scored on.
                properties:
                  revision:
                    description: The table's name.
                    maxLength: 11
                    pattern: ^r[0-9a-f]{10}$
                    type: string
                  imbalance:
                    description: The busiest device's load over the mean, each summed over windows and layers. 1 is perfect.
                    properties:
                      before:
                        description: Of the previous table, or else of the table that the dump was recorded under, or else
                          of the default layout.
                        type: number
                      after:
                        description: Of this table, on the traffic that it was fitted to.
                        type: number
                      heldOut:
                        type: number
                        description: Forecast for later traffic, from windows held back from the fit. Absent with too few
                          windows.
                      eplb:
                        type: number
                        description: Of the table that DeepSeek's EPLB method makes for the same traffic and slots.
                      lowerBound:
                        description: No table with these slots that the engine loads can do better on this traffic.
                        type: number
                      nearestReplica:
                        type: number
                        description: Of this table, if each sender used its nearest replica, as SGLang does with an all-to-all
                          backend.
                      observed:
                        type: number
                        description: What the devices really saw during the recording, where the dump shows it.
                    required:
                    - before
                    - after
                    - lowerBound
                    type: object
                  baseline:
                    enum:
                    - Previous
                    - Recorded
                    - Default
                    type: string
                    description: Which layout `imbalance.before` is of.
                  dispatch:
                    type: string
                    description: 'The choice of replica that the figures assume: RankModulo (rank r uses replica r mod n),
                      Nearest or Even.'
                  movedPercent:
                    type: number
                    description: Share of slots whose expert was not on that device in the previous table.
                  moves:
                    type: integer
                    description: The number of those slots.
                  crossNodeMoves:
                    type: integer
                    description: Moves whose expert was on no device of that node either.
                  keptBecause:
                    type: string
                    description: Why the previous table was kept, if it was.
                  replacedBecause:
                    type: string
                    description: Why the previous table could not stay, however little the new one gains.
                  timedOut:
                    type: boolean
                    description: The safety time limit cut the search short, so another run may give another table.
                  layout:
                    description: What a table's file does not say about itself.
                    properties:
                      engine:
                        description: The engine that it was made for.
                        type: string
                      engineVersion:
                        type: string
                        description: That engine's version, if one was given.
                      layers:
                        description: MoE layers that the traffic covered.
                        type: integer
                      denseLayers:
                        description: Dense layers in front of those, if the table has rows for them or counts them.
                        type: integer
                      draftLayers:
                        description: Rows after those, for MTP.
                        type: integer
                      experts:
                        description: Routed experts in a layer.
                        type: integer
                      devices:
                        description: The expert-parallel group, excluded devices included.
                        type: integer
                      excludedDevices:
                        description: Devices that the table leaves out.
                        items:
                          type: integer
                        type: array
                      sharedExpert:
                        description: Where the shared expert runs.
                        type: string
                      sharedDevices:
                        description: Leading devices of the table that hold only the shared expert.
                        type: integer
                      slotsPerDevice:
                        description: Slots on each of the other devices.
                        type: integer
                      redundantExperts:
                        description: Extra slots per layer, over the devices of the table.
                        type: integer
                    required:
                    - engine
                    - layers
                    - experts
                    - devices
                    - slotsPerDevice
                    - redundantExperts
                    type: object
                  traffic:
                    description: The hotness that a table was scored on.
                    properties:
                      windows:
                        description: Stretches of time, each scored apart.
                        type: integer
                      tokens:
                        description: Tokens received, summed over experts, layers and windows.
                        type: integer
                      generated:
                        description: The traffic was made up, not recorded.
                        type: boolean
                      forecastFrom:
                        type: integer
                        description: 'If the table was planned for a forecast: the windows behind that, of which the latest
                          were scored.'
                    required:
                    - windows
                    - tokens
                    type: object
                  serving:
                    description: A simulated step of the placement's phase, on the traffic that the table was fitted to.
                    properties:
                      tokens:
                        description: In one step, for each device. In decode these are the requests; their draft tokens are
                          not counted.
                        type: integer
                      before:
                        description: With the baseline.
                        properties:
                          seconds:
                            description: The whole step.
                            type: number
                          attentionSeconds:
                            description: Projections, the cache and tensor-parallel traffic.
                            type: number
                          dispatchSeconds:
                            description: Sending tokens to their experts; with twoBatchOverlap, what is not hidden.
                            type: number
                          expertsSeconds:
                            description: The slowest device's experts, layer by layer.
                            type: number
                          combineSeconds:
                            description: Bringing the results back; with twoBatchOverlap, what is not hidden.
                            type: number
                          otherSeconds:
                            description: Routers, dense MLPs, a shared expert outside the table, and the output layer.
                            type: number
                          weightBoundPercent:
                            description: How often the slowest device's experts take longer to read than to compute.
                            type: number
                        required: &id005
                        - seconds
                        - attentionSeconds
                        - dispatchSeconds
                        - expertsSeconds
                        - combineSeconds
                        - otherSeconds
                        - weightBoundPercent
                        type: object
                      after:
                        description: With the table.
                        properties:
                          seconds:
                            description: The whole step.
                            type: number
                          attentionSeconds:
                            description: Projections, the cache and tensor-parallel traffic.
                            type: number
                          dispatchSeconds:
                            description: Sending tokens to their experts; with twoBatchOverlap, what is not hidden.
                            type: number
                          expertsSeconds:
                            description: The slowest device's experts, layer by layer.
                            type: number
                          combineSeconds:
                            description: Bringing the results back; with twoBatchOverlap, what is not hidden.
                            type: number
                          otherSeconds:
                            description: Routers, dense MLPs, a shared expert outside the table, and the output layer.
                            type: number
                          weightBoundPercent:
                            description: How often the slowest device's experts take longer to read than to compute.
                            type: number
                        required: *id005
                        type: object
                      gainPercent:
                        description: How much shorter a step is with the table; negative if it is longer.
                        type: number
                      paybackSeconds:
                        type: number
                        description: Serving at full load for this long makes up for the restart. Absent if the gain is under
                          1%.
                      tokensPerSecondPerDevice:
                        type: number
                        description: With the table, at full load. Accepted draft tokens count.
                      tokensPerSecondPerDeviceBefore:
                        type: number
                        description: The same with the baseline.
                      tokenMilliseconds:
                        type: number
                        description: In decode, the time per output token of one request, with the table.
                      tokenMillisecondsBefore:
                        type: number
                        description: The same with the baseline.
                      basis:
                        description: What was simulated.
                        type: string
                      calibrated:
                        description: Whether steps of such a model on this hardware were compared with measurements.
                        type: boolean
                      fits:
                        description: Whether a device has the memory for the table and the cache.
                        type: boolean
                    required:
                    - tokens
                    - before
                    - after
                    - gainPercent
                    - basis
                    - calibrated
                    - fits
                    type: object
                required:
                - revision
                - imbalance
                type: object
              report:
                type: string
                description: The ConfigMap with the report of the last solve.
              solveSeconds:
                type: number
                description: How long the last solve took.
              history:
                items:
                  description: A revision that can be pinned.
                  properties:
                    revision:
                      description: Its name, for `spec.revision`.
                      maxLength: 11
                      pattern: ^r[0-9a-f]{10}$
                      type: string
                    createdAt:
                      description: When it was solved.
                      format: date-time
                      type: string
                    imbalance:
                      description: Predicted for the traffic that it was last scored on.
                      type: number
                    failed:
                      type: string
                      description: Why its rollout failed. It does not become live again, unless trimtab.dev/requested-at
                        asks for another try.
                  required:
                  - revision
                  - createdAt
                  - imbalance
                  type: object
                type: array
                description: The revisions that exist, newest first.
              observation:
                description: The last look at live traffic.
                properties:
                  checkedAt:
                    description: When the collectors were asked.
                    format: date-time
                    type: string
                  message:
                    description: What came of it, and why.
                    type: string
                  inputs:
                    description: Identifies the spec that the traffic was judged under.
                    type: string
                  solving:
                    description: Whether a table is being solved for this traffic.
                    type: boolean
                  imbalance:
                    type: number
                    description: Measured by the serving devices, with the tables that they run.
                  instances:
                    description: Complete instances whose traffic was used.
                    type: integer
                  newestWindowAt:
                    format: date-time
                    type: string
                    description: The age of the traffic.
                required:
                - checkedAt
                - message
                - inputs
                type: object
              rollout:
                description: How far serving pods are with the live revision.
                properties:
                  state:
                    enum:
                    - Waiting
                    - Progressing
                    - RollingBack
                    - Complete
                    - Failed
                    - Refused
                    type: string
                    description: Waiting, Progressing, RollingBack, Complete, Failed or Refused.
                  revision:
                    description: The revision that this is about.
                    maxLength: 11
                    pattern: ^r[0-9a-f]{10}$
                    type: string
                  message:
                    description: The state, for people.
                    type: string
                  step:
                    description: The workload or instance that is being changed. It is recorded first, so any operator can
                      finish the change.
                    properties:
                      kind:
                        description: The workload's kind, or Instance for a live change.
                        type: string
                      name:
                        description: The workload's name.
                        type: string
                      role:
                        type: string
                        description: Its role, for kinds that have several.
                      previous:
                        description: The ConfigMap that it mounted before, to put it back on.
                        type: string
                      readyBefore:
                        description: Its instances that were ready before.
                        type: integer
                      since:
                        description: When it last made progress.
                        format: date-time
                        type: string
                      instancesDone:
                        description: Its instances that are ready on the new table.
                        type: integer
                      unschedulable:
                        type: boolean
                        description: A new pod has no node, or an old one does not stop. The table is not blamed for that.
                    required:
                    - kind
                    - name
                    - previous
                    - readyBefore
                    - since
                    type: object
                  startedAt:
                    format: date-time
                    type: string
                    description: When instances began to move to this revision.
                  seconds:
                    type: number
                    description: How long it took until all were on it.
                required:
                - state
                - revision
                - message
                type: object
              fit:
                description: Whether a table fits the workloads that would load it.
                properties:
                  revision:
                    description: 'The table that was checked: the live one, or the one that is held back.'
                    maxLength: 11
                    pattern: ^r[0-9a-f]{10}$
                    type: string
                  mismatches:
                    description: Each names what to change. While there is one, no pod is touched and the mirror stays.
                    items:
                      type: string
                    type: array
                  unknown:
                    description: What could not be told, and so was not checked.
                    items:
                      type: string
                    type: array
                required:
                - revision
                type: object
              instances:
                items:
                  description: The pods that serve one copy of the model.
                  properties:
                    name:
                      description: The name of its pod, group or workload.
                      type: string
                    workload:
                      type: string
                      description: The workload that it belongs to, if that has opted in.
                    revision:
                      maxLength: 11
                      pattern: ^r[0-9a-f]{10}$
                      type: string
                      description: The table that it runs. Absent if it runs none, or if that cannot be told.
                    ready:
                      description: Whether all its pods are.
                      type: boolean
                    imbalance:
                      type: number
                      description: Observed by its collector.
                    note:
                      type: string
                      description: What else there is to know.
                  required:
                  - name
                  - ready
                  type: object
                type: array
                description: The serving instances, up to 200.
              passedOver:
                items:
                  description: Something that has the placement's label or matches its selector, and that a rollout leaves
                    alone.
                  properties:
                    workload:
                      description: Its kind and name.
                      type: string
                    reason:
                      description: Why, and what to do instead.
                      type: string
                  required:
                  - workload
                  - reason
                  type: object
                type: array
                description: What a rollout leaves alone, up to 200.
            type: object
            default:
              observedGeneration: -1
