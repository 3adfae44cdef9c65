# Generated from trimtab.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: qospolicies.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: QoSPolicy
    singular: qospolicy
    plural: qospolicies
    shortNames:
    - qos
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
    - name: Fabric
      type: string
      jsonPath: .spec.fabric
    - name: Mode
      type: string
      jsonPath: .status.summary.mode
    - name: Seconds
      type: number
      jsonPath: .status.summary.prediction.iterationSeconds
      priority: 1
    - name: Gain%
      type: number
      jsonPath: .status.summary.prediction.gainPercent
    - name: Hash
      type: string
      jsonPath: .status.summary.hash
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
        description: Puts each kind of traffic on a virtual lane, and renders what the UB Switch, the nodes and the job need.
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
            description: Whose traffic to rank, and how.
            properties:
              fabric:
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                description: A name for the switches that this policy needs. Policies that name one fabric may not contradict
                  each other.
              mode:
                enum:
                - Auto
                - Manual
                type: string
                description: 'Auto finds the levels that give the shortest simulated iteration. Manual takes them from `priorities`.
                  Default: Auto if `training` is set.'
              cluster:
                description: 'The hardware that the job runs on. Default: one A3 super-pod.'
                properties:
                  hardware:
                    description: The preset. a2 is the Atlas 900 A2 PODc, and a2-800t the slower Atlas 800T A2. a3 is the
                      Atlas 900 A3 super-pod; a3-node is Atlas 800T A3 servers joined by RoCE alone.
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
                  devices:
                    description: Devices that the job runs on. On A3 a device is one die, so a node has 16.
                    maximum: 1048576
                    minimum: 1
                    type: integer
                  devicesPerNode:
                    maximum: 1024
                    minimum: 1
                    type: integer
                    description: Devices in one server.
                  spBlock:
                    maximum: 1048576
                    minimum: 1
                    type: integer
                    description: 'Devices in one logical super-pod, as in the job''s sp-block annotation; traffic between
                      blocks goes over RoCE. Default: the largest block of up to 768 that divides the job.'
                  teraflops:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: Peak dense 16-bit TFLOPS of one device.
                  memoryGibibytes:
                    maximum: 65536
                    minimum: 1
                    type: integer
                    description: Memory of one device.
                  memoryGigabytesPerSecond:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: Memory bandwidth of one device.
                  scaleUp:
                    description: 'The network inside a node or super-pod: NVLink, HCCS or UB.'
                    properties:
                      bandwidthGbps:
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        description: 'Line rate in one direction, in gigabits per second: 400 for a 400G NIC, 3600 for 450
                          GB/s.'
                      efficiencyPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: The share of the line rate that large messages reach.
                      latencyNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: What one step of a collective costs, however small its message.
                    type: object
                    default: {}
                  scaleOut:
                    description: 'The network between them: InfiniBand or RoCE.'
                    properties:
                      bandwidthGbps:
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        description: 'Line rate in one direction, in gigabits per second: 400 for a 400G NIC, 3600 for 450
                          GB/s.'
                      efficiencyPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: The share of the line rate that large messages reach.
                      latencyNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: What one step of a collective costs, however small its message.
                    type: object
                    default: {}
                  host:
                    description: The link between a device and host memory.
                    properties:
                      bandwidthGbps:
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        description: 'Line rate in one direction, in gigabits per second: 400 for a 400G NIC, 3600 for 450
                          GB/s.'
                      efficiencyPercent:
                        maximum: 100
                        minimum: 1
                        type: integer
                        description: The share of the line rate that large messages reach.
                      latencyNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: What one step of a collective costs, however small its message.
                    type: object
                    default: {}
                  topology:
                    description: How the scale-out network is wired.
                    properties:
                      wiring:
                        enum:
                        - RailOptimized
                        - DualPlane
                        - FatTree
                        - RailOnly
                        type: string
                        description: 'RailOptimized: device i of each node goes to leaf i. DualPlane: the same twice, at half
                          the rate each. FatTree: whole nodes under one leaf. RailOnly: nothing joins the rails, so traffic
                          changes rail inside a node.'
                        default: RailOptimized
                      planes:
                        maximum: 8
                        minimum: 1
                        type: integer
                        description: 'Separate networks with this wiring, which share each device''s rate. Default: 2 for
                          DualPlane, otherwise 1.'
                      devicesPerLeaf:
                        description: Devices under one leaf switch.
                        maximum: 4096
                        minimum: 1
                        type: integer
                        default: 64
                      oversubscriptionPercent:
                        description: 'A leaf''s bandwidth to devices over its bandwidth to spines: 100 is non-blocking, 300
                          is 3:1.'
                        maximum: 12800
                        minimum: 100
                        type: integer
                        default: 100
                      file:
                        description: A SimAI topology file. It replaces the fields above, and the preset's node size and link
                          rates.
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
                    type: object
                    default:
                      wiring: RailOptimized
                      devicesPerLeaf: 64
                      oversubscriptionPercent: 100
                  library:
                    description: 'The costs of the collective library: NCCL or HCCL.'
                    properties:
                      launchNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: Starting one operation.
                      sliceNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: 'Pipelining: a message that is t on the wire takes the square root of t times this longer.'
                    type: object
                    default: {}
                  algorithms:
                    description: Collective algorithms to use whatever the size.
                    properties:
                      allReduce:
                        enum:
                        - Ring
                        - Tree
                        - HalvingDoubling
                        - Direct
                        - Hierarchical
                        - InSwitch
                        type: string
                        description: For all-reduce.
                      allGather:
                        enum:
                        - Ring
                        - HalvingDoubling
                        - Direct
                        - Hierarchical
                        type: string
                        description: For all-gather.
                      reduceScatter:
                        enum:
                        - Ring
                        - HalvingDoubling
                        - Direct
                        - Hierarchical
                        type: string
                        description: For reduce-scatter.
                      allToAll:
                        enum:
                        - Direct
                        - Hierarchical
                        type: string
                        description: For all-to-all.
                      broadcast:
                        enum:
                        - Ring
                        - Tree
                        - Direct
                        type: string
                        description: For broadcast.
                    type: object
                    default: {}
                  profile:
                    description: A profile from `trimtab calibrate`. Its figures replace the preset's, and those set here
                      replace its own.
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
                required:
                - hardware
                - devices
                type: object
                x-kubernetes-validations:
                - message: spBlock needs hardware a3; on other hardware the scale-up network ends at the node
                  rule: '!has(self.spBlock) || self.hardware == ''a3'''
                - message: topology.file sets the node size and link rates; remove devicesPerNode, spBlock and bandwidthGbps
                  rule: '!has(self.topology.file) || !(has(self.devicesPerNode) || has(self.spBlock) || has(self.scaleUp.bandwidthGbps)
                    || has(self.scaleOut.bandwidthGbps))'
              training:
                description: The job. Auto needs it; in Manual mode it adds a prediction.
                properties:
                  script:
                    description: A Megatron or MindSpeed launch script, which is read and never run. Fields beside it override
                      it. A cluster fills in every default, so there a field that equals its default overrides nothing; use
                      `args` for that.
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
                      args:
                        description: Flags that follow the script's own, such as [--tensor-model-parallel-size=1].
                        items:
                          maxLength: 1024
                          type: string
                        maxItems: 256
                        type: array
                        default: &id005 []
                    type: object
                    x-kubernetes-validations:
                    - &id006
                      message: set exactly one of configMap, volume
                      rule: '[has(self.configMap), has(self.volume)].filter(x, x).size() == 1'
                  model:
                    description: 'The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override the
                      other two.'
                    properties:
                      preset:
                        enum: &id007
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
                        description: 'Node-limited routing: the most nodes among which a token chooses its experts. Default:
                          any.'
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
                        required: &id008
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
                    - &id009
                      message: set preset or config, not both
                      rule: '!(has(self.preset) && has(self.config))'
                    default: {}
                  stack:
                    enum: &id010
                    - Megatron
                    - MindSpeed
                    - MindFormers
                    - FSDP
                    type: string
                    description: 'The framework, whose kernels and host set the pace too. Default: MindSpeed on Ascend, else
                      Megatron.'
                  sequenceLength:
                    description: Tokens in one sequence.
                    maximum: 16777216
                    minimum: 1
                    type: integer
                    default: 4096
                  batch:
                    description: Batch sizes, in sequences.
                    properties:
                      global:
                        maximum: 16777216
                        minimum: 1
                        type: integer
                        description: 'Sequences in one iteration. Default: 4 x pp micro-batches for each data-parallel replica.'
                      micro:
                        description: Sequences in one pass through the pipeline.
                        maximum: 65536
                        minimum: 1
                        type: integer
                        default: 1
                    type: object
                    default:
                      micro: 1
                  parallelism:
                    description: 'How the job is spread. Data parallelism takes the rest: devices / (tp x cp x pp).'
                    properties:
                      tp:
                        description: Tensor-parallel size.
                        maximum: 1024
                        minimum: 1
                        type: integer
                        default: 1
                      pp:
                        description: Pipeline stages.
                        maximum: 256
                        minimum: 1
                        type: integer
                        default: 1
                      cp:
                        description: Context-parallel size.
                        maximum: 1024
                        minimum: 1
                        type: integer
                        default: 1
                      ep:
                        description: Expert-parallel size.
                        maximum: 65536
                        minimum: 1
                        type: integer
                        default: 1
                      etp:
                        maximum: 1024
                        minimum: 1
                        type: integer
                        description: 'Tensor-parallel size inside experts. Default: tp.'
                      virtualStages:
                        description: Model chunks on each pipeline stage; more than 1 is the interleaved schedule.
                        maximum: 1024
                        minimum: 1
                        type: integer
                        default: 1
                      schedule:
                        description: The order of a stage's passes. DualPipe and DualPipeV hold two chunks on each stage,
                          and overlap EP traffic.
                        enum: &id011
                        - OneFOneB
                        - ZeroBubble
                        - DualPipe
                        - DualPipeV
                        type: string
                        default: OneFOneB
                      stageLayers:
                        description: 'Layers on each stage, or in each chunk along the model, without draft layers. Default:
                          as even as they go.'
                        items:
                          maximum: 1024
                          minimum: 0
                          type: integer
                        maxItems: 1024
                        type: array
                        default: &id012 []
                      unevenStages:
                        description: Allows layers that do not divide by pp x virtualStages; the last and first chunks then
                          get one fewer.
                        type: boolean
                        default: false
                      sequenceParallel:
                        description: Splits norms and residuals over the tensor-parallel group.
                        type: boolean
                        default: true
                      zeroStage:
                        description: 'What data-parallel ranks split: 0 nothing, 1 optimizer state, 2 also gradients, 3 also
                          weights.'
                        maximum: 3
                        minimum: 0
                        type: integer
                        default: 1
                      contextExchange:
                        description: 'How context-parallel ranks attend: by passing keys and values round a ring, or by all-to-all
                          over heads.'
                        enum: &id013
                        - Ring
                        - Ulysses
                        type: string
                        default: Ring
                      dispatcher:
                        description: How tokens reach their experts. DeepEP and HybridEP send a token once to each node that
                          has experts for it.
                        enum: &id014
                        - AllToAll
                        - AllGather
                        - DeepEP
                        - HybridEP
                        type: string
                        default: AllToAll
                      fp8Dispatch:
                        description: Sends tokens to their experts in 8 bits. Results come back in 16.
                        type: boolean
                        default: false
                    type: object
                    default:
                      tp: 1
                      pp: 1
                      cp: 1
                      ep: 1
                      virtualStages: 1
                      schedule: OneFOneB
                      stageLayers: &id015 []
                      unevenStages: false
                      sequenceParallel: true
                      zeroStage: 1
                      contextExchange: Ring
                      dispatcher: AllToAll
                      fp8Dispatch: false
                  recompute:
                    enum: &id016
                    - None
                    - Selective
                    - Full
                    type: string
                    description: 'What the backward pass computes again instead of storing: nothing, some modules, or whole
                      layers.'
                    default: None
                  recomputeModules:
                    description: 'With Selective. Default: core_attn.'
                    items:
                      description: What Selective recomputation can repeat, by Megatron's names.
                      enum: &id017
                      - core_attn
                      - layernorm
                      - mla_up_proj
                      - mlp
                      - moe
                      - moe_act
                      - shared_experts
                      type: string
                    maxItems: 7
                    type: array
                    default: &id018 []
                  recomputeLayers:
                    maximum: 1024
                    minimum: 0
                    type: integer
                    description: 'With Full: how many layers of each stage. Default: all.'
                  routing:
                    enum: &id019
                    - Balanced
                    - Dropless
                    - Capacity
                    type: string
                    description: 'Balanced: every expert is equally busy, as when balance is forced. Dropless: all wait for
                      the busiest device. Capacity: tokens are dropped or padded to a fixed number for each expert.'
                    default: Balanced
                  hotness:
                    description: 'With Dropless: this model''s expert traffic, in any format that ExpertPlacement reads. Default:
                      typical skew.'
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
                  capacityPercent:
                    description: 'With Capacity: the capacity factor.'
                    maximum: 1600
                    minimum: 1
                    type: integer
                    default: 100
                  fusedPermutation:
                    type: boolean
                    description: 'Whether one kernel sorts tokens by expert. Default: true, but on A2, whose measured runs
                      did without.'
                  cudaGraphs:
                    description: Attention and the router are replayed from graphs, which spares the host their launches.
                    type: boolean
                    default: false
                  attention:
                    enum: &id020
                    - Flash
                    - Unfused
                    type: string
                    description: Flash is one causal kernel. Unfused writes the whole score matrix to memory.
                    default: Flash
                  precision:
                    enum: &id021
                    - FP16
                    - BF16
                    - FP8
                    type: string
                    description: FP8 applies to the matrix products of linear layers; the rest stays 16-bit.
                    default: BF16
                  fp32Gradients:
                    description: Accumulates and reduces gradients in 32 bits rather than 16.
                    type: boolean
                    default: false
                  overlap:
                    description: Traffic that the framework hides behind compute. An interleaved pipeline and ring attention
                      always do.
                    items:
                      enum: &id022
                      - DP
                      - TP
                      - PP
                      - EP
                      - CP
                      type: string
                    maxItems: 5
                    type: array
                    default: &id023 []
                  swap:
                    description: What is kept in host memory and crosses the host link when it is needed.
                    items:
                      enum: &id024
                      - Activations
                      - Optimizer
                      type: string
                    maxItems: 2
                    type: array
                    default: &id025 []
                  kernelTimes:
                    description: An AIOB profile of this model and layout, whose measured kernel times replace the computed
                      ones.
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
                type: object
                x-kubernetes-validations:
                - &id026
                  message: set script, or model with preset, or config, or all of layers, hidden and heads
                  rule: has(self.script) || (has(self.model) && (has(self.model.preset) || has(self.model.config) || (has(self.model.layers)
                    && has(self.model.hidden) && has(self.model.heads))))
              priorities:
                additionalProperties:
                  enum: &id027
                  - Low
                  - Middle
                  - High
                  type: string
                description: A level for each class (tp, pp, dp, ep, cp, h2d), which stands for every process group that carries
                  it, and for any other of MindSpeed's group names, which wins over its class. The rest is Middle; Auto mode
                  plans the classes.
                type: object
                default: {}
                maxProperties: 20
                x-kubernetes-validations:
                - rule: self.all(key, key in ['tp', 'ep-tp', 'pp', 'dp', 'dp-cp', 'intra-dp-cp', 'inter-dp-cp', 'ep-dp', 'ep',
                    'tp-ep-mp', 'cp', 'hcp', 'mp', 'tp-ep-pp', 'embd', 'pos-embd', 'tp-dp', 'tp-cp', 'tp-dp-cp', 'h2d'])
                  message: keys must be tp, ep-tp, pp, dp, dp-cp, intra-dp-cp, inter-dp-cp, ep-dp, ep, tp-ep-mp, cp, hcp,
                    mp, tp-ep-pp, embd, pos-embd, tp-dp, tp-cp, tp-dp-cp, h2d
              roce:
                enum:
                - Auto
                - Marked
                - Unmarked
                type: string
                description: Whether traffic between super-pod blocks is marked too, for which the RoCE network needs lossless
                  priorities 3, 4 and 5. Auto marks it if `cluster` has more than one block, or on a2 and a3-node more than
                  one node.
                default: Auto
              network:
                description: The jobs to plan beside, as in a SimulationRun. Other policies of the same `fabric` are neighbours
                  already.
                properties:
                  jobs:
                    description: Other jobs on the fabric, which grows to hold them.
                    items:
                      description: A job on further nodes of the fabric, whose traffic may meet this one's.
                      properties:
                        name:
                          description: What lanes and results call it.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        devices:
                          description: Devices that it runs on.
                          maximum: 32768
                          minimum: 1
                          type: integer
                        training:
                          description: What it trains.
                          properties:
                            script:
                              description: A Megatron or MindSpeed launch script, which is read and never run. Fields beside
                                it override it. A cluster fills in every default, so there a field that equals its default
                                overrides nothing; use `args` for that.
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
                                args:
                                  description: Flags that follow the script's own, such as [--tensor-model-parallel-size=1].
                                  items:
                                    maxLength: 1024
                                    type: string
                                  maxItems: 256
                                  type: array
                                  default: *id005
                              type: object
                              x-kubernetes-validations:
                              - *id006
                            model:
                              description: 'The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override
                                the other two.'
                              properties:
                                preset:
                                  enum: *id007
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
                                          description: 'One key of the ConfigMap. Default: all of them, as the files of a
                                            folder.'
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
                                  description: 'Key and value heads; fewer than `heads` is grouped-query attention. Default:
                                    heads.'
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
                                  description: 'Whether the output layer shares the embedding''s weights. Default: true unless
                                    gatedMLP, as in GPT and LLaMA.'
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
                                  description: 'After the leading dense layers: 2 if every other layer has experts. Default:
                                    1.'
                                nodesPerToken:
                                  maximum: 65536
                                  minimum: 1
                                  type: integer
                                  description: 'Node-limited routing: the most nodes among which a token chooses its experts.
                                    Default: any.'
                                draftLayers:
                                  maximum: 16
                                  minimum: 0
                                  type: integer
                                  description: 'Multi-token prediction layers, which training runs after the others. Default:
                                    0.'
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
                                  required: *id008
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
                              - *id009
                              default: {}
                            stack:
                              enum: *id010
                              type: string
                              description: 'The framework, whose kernels and host set the pace too. Default: MindSpeed on
                                Ascend, else Megatron.'
                            sequenceLength:
                              description: Tokens in one sequence.
                              maximum: 16777216
                              minimum: 1
                              type: integer
                              default: 4096
                            batch:
                              description: Batch sizes, in sequences.
                              properties:
                                global:
                                  maximum: 16777216
                                  minimum: 1
                                  type: integer
                                  description: 'Sequences in one iteration. Default: 4 x pp micro-batches for each data-parallel
                                    replica.'
                                micro:
                                  description: Sequences in one pass through the pipeline.
                                  maximum: 65536
                                  minimum: 1
                                  type: integer
                                  default: 1
                              type: object
                              default:
                                micro: 1
                            parallelism:
                              description: 'How the job is spread. Data parallelism takes the rest: devices / (tp x cp x pp).'
                              properties:
                                tp:
                                  description: Tensor-parallel size.
                                  maximum: 1024
                                  minimum: 1
                                  type: integer
                                  default: 1
                                pp:
                                  description: Pipeline stages.
                                  maximum: 256
                                  minimum: 1
                                  type: integer
                                  default: 1
                                cp:
                                  description: Context-parallel size.
                                  maximum: 1024
                                  minimum: 1
                                  type: integer
                                  default: 1
                                ep:
                                  description: Expert-parallel size.
                                  maximum: 65536
                                  minimum: 1
                                  type: integer
                                  default: 1
                                etp:
                                  maximum: 1024
                                  minimum: 1
                                  type: integer
                                  description: 'Tensor-parallel size inside experts. Default: tp.'
                                virtualStages:
                                  description: Model chunks on each pipeline stage; more than 1 is the interleaved schedule.
                                  maximum: 1024
                                  minimum: 1
                                  type: integer
                                  default: 1
                                schedule:
                                  description: The order of a stage's passes. DualPipe and DualPipeV hold two chunks on each
                                    stage, and overlap EP traffic.
                                  enum: *id011
                                  type: string
                                  default: OneFOneB
                                stageLayers:
                                  description: 'Layers on each stage, or in each chunk along the model, without draft layers.
                                    Default: as even as they go.'
                                  items:
                                    maximum: 1024
                                    minimum: 0
                                    type: integer
                                  maxItems: 1024
                                  type: array
                                  default: *id012
                                unevenStages:
                                  description: Allows layers that do not divide by pp x virtualStages; the last and first
                                    chunks then get one fewer.
                                  type: boolean
                                  default: false
                                sequenceParallel:
                                  description: Splits norms and residuals over the tensor-parallel group.
                                  type: boolean
                                  default: true
                                zeroStage:
                                  description: 'What data-parallel ranks split: 0 nothing, 1 optimizer state, 2 also gradients,
                                    3 also weights.'
                                  maximum: 3
                                  minimum: 0
                                  type: integer
                                  default: 1
                                contextExchange:
                                  description: 'How context-parallel ranks attend: by passing keys and values round a ring,
                                    or by all-to-all over heads.'
                                  enum: *id013
                                  type: string
                                  default: Ring
                                dispatcher:
                                  description: How tokens reach their experts. DeepEP and HybridEP send a token once to each
                                    node that has experts for it.
                                  enum: *id014
                                  type: string
                                  default: AllToAll
                                fp8Dispatch:
                                  description: Sends tokens to their experts in 8 bits. Results come back in 16.
                                  type: boolean
                                  default: false
                              type: object
                              default:
                                tp: 1
                                pp: 1
                                cp: 1
                                ep: 1
                                virtualStages: 1
                                schedule: OneFOneB
                                stageLayers: *id015
                                unevenStages: false
                                sequenceParallel: true
                                zeroStage: 1
                                contextExchange: Ring
                                dispatcher: AllToAll
                                fp8Dispatch: false
                            recompute:
                              enum: *id016
                              type: string
                              description: 'What the backward pass computes again instead of storing: nothing, some modules,
                                or whole layers.'
                              default: None
                            recomputeModules:
                              description: 'With Selective. Default: core_attn.'
                              items:
                                description: What Selective recomputation can repeat, by Megatron's names.
                                enum: *id017
                                type: string
                              maxItems: 7
                              type: array
                              default: *id018
                            recomputeLayers:
                              maximum: 1024
                              minimum: 0
                              type: integer
                              description: 'With Full: how many layers of each stage. Default: all.'
                            routing:
                              enum: *id019
                              type: string
                              description: 'Balanced: every expert is equally busy, as when balance is forced. Dropless: all
                                wait for the busiest device. Capacity: tokens are dropped or padded to a fixed number for
                                each expert.'
                              default: Balanced
                            hotness:
                              description: 'With Dropless: this model''s expert traffic, in any format that ExpertPlacement
                                reads. Default: typical skew.'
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
                            capacityPercent:
                              description: 'With Capacity: the capacity factor.'
                              maximum: 1600
                              minimum: 1
                              type: integer
                              default: 100
                            fusedPermutation:
                              type: boolean
                              description: 'Whether one kernel sorts tokens by expert. Default: true, but on A2, whose measured
                                runs did without.'
                            cudaGraphs:
                              description: Attention and the router are replayed from graphs, which spares the host their
                                launches.
                              type: boolean
                              default: false
                            attention:
                              enum: *id020
                              type: string
                              description: Flash is one causal kernel. Unfused writes the whole score matrix to memory.
                              default: Flash
                            precision:
                              enum: *id021
                              type: string
                              description: FP8 applies to the matrix products of linear layers; the rest stays 16-bit.
                              default: BF16
                            fp32Gradients:
                              description: Accumulates and reduces gradients in 32 bits rather than 16.
                              type: boolean
                              default: false
                            overlap:
                              description: Traffic that the framework hides behind compute. An interleaved pipeline and ring
                                attention always do.
                              items:
                                enum: *id022
                                type: string
                              maxItems: 5
                              type: array
                              default: *id023
                            swap:
                              description: What is kept in host memory and crosses the host link when it is needed.
                              items:
                                enum: *id024
                                type: string
                              maxItems: 2
                              type: array
                              default: *id025
                            kernelTimes:
                              description: An AIOB profile of this model and layout, whose measured kernel times replace the
                                computed ones.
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
                          type: object
                          x-kubernetes-validations:
                          - *id026
                        delayMilliseconds:
                          description: How long after the main job it starts. Bursts of traffic that no longer coincide do
                            not collide.
                          maximum: 3600000
                          minimum: 0
                          type: integer
                          default: 0
                        priorities:
                          additionalProperties:
                            enum: *id027
                            type: string
                          type: object
                          description: 'Its levels, as in a policy. Default: it marks nothing, which is High on UB and Middle
                            on RoCE.'
                          maxProperties: 20
                          x-kubernetes-validations:
                          - rule: self.all(key, key in ['tp', 'ep-tp', 'pp', 'dp', 'dp-cp', 'intra-dp-cp', 'inter-dp-cp',
                              'ep-dp', 'ep', 'tp-ep-mp', 'cp', 'hcp', 'mp', 'tp-ep-pp', 'embd', 'pos-embd', 'tp-dp', 'tp-cp',
                              'tp-dp-cp', 'h2d'])
                            message: keys must be tp, ep-tp, pp, dp, dp-cp, intra-dp-cp, inter-dp-cp, ep-dp, ep, tp-ep-mp,
                              cp, hcp, mp, tp-ep-pp, embd, pos-embd, tp-dp, tp-cp, tp-dp-cp, h2d
                        policy:
                          maxLength: 320
                          type: string
                          description: The QoSPolicy that it stands for; Trimtab adds the fabric's other policies in this
                            way. If the jobs cannot be simulated together, those that have it are left out with a warning.
                      required:
                      - name
                      - devices
                      - training
                      type: object
                    maxItems: 15
                    type: array
                    default: []
                  nodeAssignment:
                    enum:
                    - Packed
                    - Interleaved
                    type: string
                    description: Packed gives each job consecutive nodes. Interleaved deals nodes out in turn, as in a fragmented
                      cluster.
                    default: Packed
                  routing:
                    enum:
                    - Adaptive
                    - ECMP
                    - Spray
                    type: string
                    description: Adaptive and Spray spread a flow evenly over its shortest paths. ECMP hashes it onto one.
                    default: Adaptive
                  seed:
                    description: Of the ECMP hash.
                    exclusiveMaximum: true
                    minimum: 0
                    type: integer
                    maximum: 2147483648
                    default: 0
                type: object
              inference:
                description: The traffic of MindIE or vLLM-Ascend pods. The defaults are vLLM-Ascend's.
                properties:
                  dispatchCombine:
                    enum: *id027
                    type: string
                    description: Tokens on their way to experts and back, which the vector cores (AIV) move. Present drivers
                      ignore it.
                    default: High
                  operatorDispatch:
                    enum: *id027
                    type: string
                    description: Kernel launches from the host, over PCIe DMA.
                    default: High
                  bulk:
                    enum: *id027
                    type: string
                    description: 'All that SDMA moves: collectives, and KV-cache offload.'
                    default: Low
                type: object
              template:
                items:
                  description: What the UB Switch does with packets of one QoS value.
                  properties:
                    qos:
                      description: The value in the packet. MindSpeed writes 2 for Low, 4 for Middle and 6 for High.
                      maximum: 7
                      minimum: 0
                      type: integer
                    mappedQos:
                      maximum: 7
                      minimum: 0
                      type: integer
                      description: 'The value that it has inside the switch. Default: qos.'
                    lane:
                      description: Its virtual lane.
                      maximum: 15
                      minimum: 0
                      type: integer
                    priority:
                      description: 'The lane''s strict priority: 3 is served first, and 1 gets what is left.'
                      maximum: 3
                      minimum: 1
                      type: integer
                  required: &id028
                  - qos
                  - lane
                  - priority
                  type: object
                maxItems: 8
                minItems: 1
                type: array
                description: Your own switch table, in place of the default.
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
            type: object
            x-kubernetes-validations:
            - message: mode Auto needs training, the job to plan for; add it, or use mode Manual
              rule: '!has(self.mode) || self.mode != ''Auto'' || has(self.training) || has(self.inference)'
            - message: training needs cluster; add its hardware and devices
              rule: '!has(self.training) || has(self.cluster)'
            - message: AI QoS exists only on Ascend hardware; cluster.hardware must be one of a2, a3, a3-node
              rule: '!has(self.cluster) || self.cluster.hardware in [''a2'', ''a3'', ''a3-node'']'
            - message: a2 has no UB Switch; remove inference and template
              rule: '!has(self.cluster) || self.cluster.hardware != ''a2'' || !(has(self.inference) || has(self.template))'
            - message: priorities.h2d must be Low or Middle; the driver has no High for host traffic
              rule: '!(''h2d'' in self.priorities) || self.priorities[''h2d''] != ''High'''
            - message: template lists a qos value twice
              rule: '!has(self.template) || self.template.all(a, self.template.exists_one(b, a.qos == b.qos))'
            - message: template gives one lane two priorities
              rule: '!has(self.template) || self.template.all(a, self.template.all(b, a.lane != b.lane || a.priority == b.priority))'
            - message: template sends one mappedQos to two lanes
              rule: '!has(self.template) || self.template.all(a, self.template.all(b, a.lane == b.lane || (has(a.mappedQos)
                ? a.mappedQos : a.qos) != (has(b.mappedQos) ? b.mappedQos : b.qos)))'
          status:
            description: The plan that the ConfigMap holds.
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
                description: The plan.
                properties:
                  mode:
                    description: Whether the levels were planned or given.
                    enum:
                    - Auto
                    - Manual
                    type: string
                  fabric:
                    type: string
                    description: The fabric that `table` is for.
                  hash:
                    description: Changes when the flags, the switch commands or the device settings do.
                    type: string
                  priorities:
                    additionalProperties:
                      enum:
                      - low
                      - middle
                      - high
                      type: string
                    description: The level of each of MindSpeed's process groups, and of h2d if it is set. Empty in a policy
                      for serving alone.
                    type: object
                  roce:
                    description: Whether RoCE traffic is marked too.
                    type: boolean
                  inference:
                    description: The serving pods' traffic.
                    items:
                      description: One kind of the serving pods' traffic.
                      properties:
                        name:
                          description: As in `spec.inference`.
                          type: string
                        level:
                          description: Its level.
                          enum:
                          - low
                          - middle
                          - high
                          type: string
                        qos:
                          description: The value that the devices must put in its packets.
                          type: integer
                        lane:
                          description: Its virtual lane.
                          type: integer
                      required:
                      - name
                      - level
                      - qos
                      - lane
                      type: object
                    type: array
                  table:
                    description: What the UB Switch must be set to.
                    items:
                      description: What the UB Switch does with packets of one QoS value.
                      properties:
                        qos:
                          description: The value in the packet. MindSpeed writes 2 for Low, 4 for Middle and 6 for High.
                          maximum: 7
                          minimum: 0
                          type: integer
                        mappedQos:
                          maximum: 7
                          minimum: 0
                          type: integer
                          description: 'The value that it has inside the switch. Default: qos.'
                        lane:
                          description: Its virtual lane.
                          maximum: 15
                          minimum: 0
                          type: integer
                        priority:
                          description: 'The lane''s strict priority: 3 is served first, and 1 gets what is left.'
                          maximum: 3
                          minimum: 1
                          type: integer
                      required: *id028
                      type: object
                    type: array
                  prediction:
                    description: The job's iteration in Network mode. All figures are simulated.
                    properties:
                      hardware:
                        description: The preset.
                        type: string
                      calibrated:
                        description: Whether the preset was fitted to measurements.
                        type: boolean
                      noQosSeconds:
                        description: With none of the job's traffic marked.
                        type: number
                      iterationSeconds:
                        description: With this policy.
                        type: number
                      gainPercent:
                        description: The share of the iteration that the policy saves; negative if it costs time.
                        type: number
                      classes:
                        description: The job's traffic, most exposed first.
                        items:
                          description: One class of the job's traffic. A class whose groups are on different levels has an
                            entry for each level.
                          properties:
                            name:
                              description: tp, pp, dp, ep, cp or h2d.
                              type: string
                            groups:
                              description: The process groups that carry it in this job.
                              items:
                                type: string
                              type: array
                            bytes:
                              description: The buffers of all its calls in one iteration, on the average rank.
                              type: integer
                            exposedPercent:
                              description: The share of the class's time on a quiet fabric that no compute hides.
                              type: number
                            switched:
                              description: False if it stays between the two dies of a package, or inside an a2 node, where
                                there are no lanes.
                              type: boolean
                            level:
                              description: Its level.
                              enum:
                              - low
                              - middle
                              - high
                              type: string
                            lane:
                              type: integer
                              description: Its virtual lane on the UB Switch, if there is one.
                            reason:
                              description: Why it has that level.
                              type: string
                          required:
                          - name
                          - groups
                          - bytes
                          - exposedPercent
                          - switched
                          - level
                          - reason
                          type: object
                        type: array
                      meetings:
                        description: Where it collides, longest first.
                        items:
                          description: Two classes that, with no QoS, want more of one link than it has at the same time.
                          properties:
                            classes:
                              description: The two; a neighbour's comes after its name, as in `finetune:dp`.
                              items:
                                type: string
                              type: array
                            plane:
                              description: The network of the link.
                              enum:
                              - UB
                              - HCCS
                              - RoCE
                              type: string
                            link:
                              description: The link on which they meet longest; there are usually many like it.
                              type: string
                            seconds:
                              description: For how long in one iteration.
                              type: number
                          required:
                          - classes
                          - plane
                          - link
                          - seconds
                          type: object
                        type: array
                      search:
                        description: How far Auto mode looked.
                        properties:
                          assignments:
                            description: The ways to give each of the job's groups a level.
                            type: integer
                          covered:
                            description: Those whose time is known. If that is all of them, none is faster than the plan.
                            type: integer
                          simulations:
                            description: The runs that this took; one run covers all assignments that must go the same way.
                            type: integer
                        required:
                        - assignments
                        - covered
                        - simulations
                        type: object
                      jobs:
                        description: This job and its neighbours.
                        items:
                          description: What the policy does to one job of the fabric.
                          properties:
                            name:
                              description: The policy's own job is `main`.
                              type: string
                            noQosSeconds:
                              description: Its iteration while the policy's job marks nothing.
                              type: number
                            iterationSeconds:
                              description: Its iteration with the policy.
                              type: number
                            gainPercent:
                              description: The share that it saves; negative if it loses.
                              type: number
                          required:
                          - name
                          - noQosSeconds
                          - iterationSeconds
                          - gainPercent
                          type: object
                        type: array
                      packetCheck:
                        description: The two kinds of traffic that meet longest, as one transfer each in Packet mode. UB's
                          credits are assumed.
                        properties:
                          link:
                            description: Where they meet.
                            type: string
                          transfers:
                            description: The two.
                            items:
                              description: One of two transfers that start together.
                              properties:
                                traffic:
                                  description: Its process group, after its job's name if that is a neighbour.
                                  type: string
                                noQosSeconds:
                                  description: Its time as packets, with no QoS.
                                  type: number
                                seconds:
                                  description: Its time as packets, with the policy.
                                  type: number
                                idealSeconds:
                                  description: Its time with the policy under ideal sharing, which the plan assumes.
                                  type: number
                              required:
                              - traffic
                              - noQosSeconds
                              - seconds
                              - idealSeconds
                              type: object
                            type: array
                          noQosPauses:
                            description: PFC pause frames with no QoS.
                            type: integer
                          pauses:
                            description: With the policy.
                            type: integer
                        required:
                        - link
                        - transfers
                        - noQosPauses
                        - pauses
                        type: object
                    required:
                    - hardware
                    - calibrated
                    - noQosSeconds
                    - iterationSeconds
                    - gainPercent
                    - classes
                    - meetings
                    type: object
                required:
                - mode
                - hash
                - priorities
                - roce
                - table
                type: object
            type: object
            default:
              observedGeneration: -1
