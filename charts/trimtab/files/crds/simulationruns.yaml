# Generated from trimtab.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: simulationruns.trimtab.dev
spec:
  group: trimtab.dev
  scope: Namespaced
  names:
    kind: SimulationRun
    singular: simulationrun
    plural: simulationruns
    shortNames:
    - sim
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
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Hardware
      type: string
      jsonPath: .spec.cluster.hardware
      priority: 1
    - name: Devices
      type: integer
      jsonPath: .spec.cluster.devices
      priority: 1
    - name: Seconds
      type: number
      jsonPath: .status.summary.iterationSeconds
    - name: MFU
      type: number
      jsonPath: .status.summary.throughput.mfuPercent
    - name: Fits
      type: boolean
      jsonPath: .status.summary.fits
    - name: Calibrated
      type: boolean
      jsonPath: .status.summary.calibrated
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Predicts a training job's iteration time, memory and traffic on a cluster that need not exist.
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
            description: The cluster, what runs on it, and how closely to simulate it. Only `job` can be changed.
            properties:
              mode:
                enum:
                - Analytical
                - Network
                - Packet
                - Replay
                type: string
                description: Analytical times each transfer alone, in milliseconds. Network simulates flows that share links.
                  Packet simulates their packets, with congestion control and PFC. Replay sends the traffic for real, between
                  MPI ranks on CPUs.
                default: Analytical
              cluster:
                description: The hardware to simulate. A figure that is left out is the preset's.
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
                        enum: &id007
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
                description: One training job.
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
                        default: &id014 []
                    type: object
                    x-kubernetes-validations:
                    - &id015
                      message: set exactly one of configMap, volume
                      rule: '[has(self.configMap), has(self.volume)].filter(x, x).size() == 1'
                  model:
                    description: 'The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override the
                      other two.'
                    properties:
                      preset:
                        enum: &id016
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
                        required: &id006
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
                    - &id017
                      message: set preset or config, not both
                      rule: '!(has(self.preset) && has(self.config))'
                    default: {}
                  stack:
                    enum: &id018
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
                        enum: &id019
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
                        default: &id020 []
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
                        enum: &id021
                        - Ring
                        - Ulysses
                        type: string
                        default: Ring
                      dispatcher:
                        description: How tokens reach their experts. DeepEP and HybridEP send a token once to each node that
                          has experts for it.
                        enum: &id022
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
                      stageLayers: &id023 []
                      unevenStages: false
                      sequenceParallel: true
                      zeroStage: 1
                      contextExchange: Ring
                      dispatcher: AllToAll
                      fp8Dispatch: false
                  recompute:
                    enum: &id008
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
                      enum: &id009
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
                    default: &id024 []
                  recomputeLayers:
                    maximum: 1024
                    minimum: 0
                    type: integer
                    description: 'With Full: how many layers of each stage. Default: all.'
                  routing:
                    enum: &id025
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
                    enum: &id026
                    - Flash
                    - Unfused
                    type: string
                    description: Flash is one causal kernel. Unfused writes the whole score matrix to memory.
                    default: Flash
                  precision:
                    enum: &id027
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
                      enum: &id010
                      - DP
                      - TP
                      - PP
                      - EP
                      - CP
                      type: string
                    maxItems: 5
                    type: array
                    default: &id028 []
                  swap:
                    description: What is kept in host memory and crosses the host link when it is needed.
                    items:
                      enum: &id029
                      - Activations
                      - Optimizer
                      type: string
                    maxItems: 2
                    type: array
                    default: &id030 []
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
                - &id031
                  message: set script, or model with preset, or config, or all of layers, hidden and heads
                  rule: has(self.script) || (has(self.model) && (has(self.model.preset) || has(self.model.config) || (has(self.model.layers)
                    && has(self.model.hidden) && has(self.model.heads))))
              workload:
                description: An AICB workload file, which brings its own layout and compute times.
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
                  busbw:
                    description: SimAI's busbw.yaml. With it, SimAI's table model gives the times; without it, the cluster's
                      figures do.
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
                  overlapPercent:
                    description: The share of each kind of traffic that runs beside compute, as SimAI's overlap ratios.
                    properties:
                      dp:
                        description: Data-parallel traffic, that of experts included.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 0
                      tp:
                        description: Tensor-parallel traffic.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 0
                      ep:
                        description: Expert-parallel traffic.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 0
                      pp:
                        description: Pipeline sends.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 100
                    type: object
                    default:
                      dp: 0
                      tp: 0
                      ep: 0
                      pp: 100
                type: object
                x-kubernetes-validations:
                - message: set exactly one of configMap, volume
                  rule: '[has(self.configMap), has(self.volume)].filter(x, x).size() == 1'
              flows:
                description: 'A plain list of flows: lines of `source destination bytes [start ns] [class]`.'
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
              serving:
                description: One serving instance of a MoE model, whose expert-parallel group is all of cluster.devices.
                properties:
                  weights:
                    enum: &id005
                    - BF16
                    - FP8
                    - INT8
                    type: string
                    description: With FP8 or INT8, matrix products and dispatched tokens are 8-bit too.
                    default: BF16
                  cache:
                    enum: *id005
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
                  model:
                    description: 'The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override the
                      other two.'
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
                        required: *id006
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
                  placement:
                    description: 'An ExpertPlacement in the same namespace: its live table, and the traffic of its last solve.'
                    properties:
                      name:
                        description: Its name.
                        maxLength: 40
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  table:
                    description: An expert table, in any engine's format.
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
                  redundantExperts:
                    maximum: 65536
                    minimum: 0
                    type: integer
                    description: 'With neither placement nor table, a Level 1 table is solved with this many extra slots.
                      Default: the fewest.'
                  baseline:
                    description: 'The table to compare with, such as the one in use. Default: the engine''s default layout.'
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
                  hotness:
                    description: 'Any dump; pack one that was recorded under a table first. Default: the placement''s traffic.'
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
                  generatedTraffic:
                    description: Made-up traffic of the model's shape, as from `trimtab hotness generate`. Results say that
                      it is.
                    properties:
                      seed:
                        description: The same seed gives the same traffic.
                        exclusiveMaximum: true
                        minimum: 0
                        type: integer
                        maximum: 2147483648
                        default: 0
                    type: object
                  split:
                    enum:
                    - Engine
                    - Even
                    - Nearest
                    type: string
                    description: 'How an expert''s tokens divide among its replicas: by the engine''s real rule, or evenly.'
                    default: Engine
                  sharedDevices:
                    maximum: 4096
                    minimum: 0
                    type: integer
                    description: 'The first devices of cluster.devices, which hold only the shared expert. Their slots are
                      not counted in redundantExperts. Default: the table''s, or none.'
                  target:
                    description: What a deployment must meet. A sweep ranks only the variants that do; a single run warns
                      if it does not.
                    properties:
                      tokenMilliseconds:
                        description: The longest time per output token.
                        maximum: 3600000
                        minimum: 1
                        type: integer
                    required:
                    - tokenMilliseconds
                    type: object
                required:
                - model
                type: object
                x-kubernetes-validations:
                - message: set at most one of placement, table and redundantExperts
                  rule: '[has(self.placement), has(self.table), has(self.redundantExperts)].filter(x, x).size() <= 1'
                - message: set hotness or generatedTraffic, not both; only with placement may both be left out
                  rule: 'has(self.hotness) ? !has(self.generatedTraffic) : has(self.generatedTraffic) || has(self.placement)'
              collectives:
                description: Should this code keep its sends and receives, or use collectives? `cluster.devices` is the number
                  of ranks.
                properties:
                  layer:
                    description: A transformer layer that is tensor parallel over all ranks, each of which holds a share of
                      the tokens.
                    properties:
                      hidden:
                        description: The model's width. An activation takes two bytes.
                        maximum: 1048576
                        minimum: 1
                        type: integer
                      tokens:
                        description: 'Tokens in one pass: the micro-batch times the sequence length.'
                        maximum: 16777216
                        minimum: 1
                        type: integer
                    required:
                    - hidden
                    - tokens
                    type: object
                  partners:
                    description: Each rank reads its partners' blocks, and returns to each a block that is summed there.
                    properties:
                      blockBytes:
                        description: The size of one rank's block.
                        maximum: 1099511627776
                        minimum: 1
                        type: integer
                      offsets:
                        items:
                          exclusiveMaximum: true
                          exclusiveMinimum: true
                          type: integer
                          minimum: -256
                          maximum: 256
                        maxItems: 64
                        minItems: 1
                        type: array
                        description: 'Rank r''s partners are r plus each of these, round the ring: [-1, 1] for both neighbours.'
                      ranks:
                        items:
                          items:
                            exclusiveMaximum: true
                            minimum: 0
                            type: integer
                            maximum: 256
                          maxItems: 64
                          type: array
                        maxItems: 256
                        type: array
                        description: A list of partners for each rank, from rank 0 on.
                    required:
                    - blockBytes
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of offsets, ranks
                      rule: '[has(self.offsets), has(self.ranks)].filter(x, x).size() == 1'
                type: object
                x-kubernetes-validations:
                - message: set exactly one of layer, partners
                  rule: '[has(self.layer), has(self.partners)].filter(x, x).size() == 1'
              benchmark:
                description: Operations on all ranks together at doubling sizes, as nccl-tests runs them. It needs mode Replay.
                properties:
                  operations:
                    description: What to measure.
                    items:
                      enum:
                      - AllReduce
                      - AllGather
                      - ReduceScatter
                      - AllToAll
                      - Broadcast
                      - Reduce
                      type: string
                    maxItems: 6
                    minItems: 1
                    type: array
                    default:
                    - AllReduce
                    - AllGather
                    - ReduceScatter
                    - AllToAll
                    - Broadcast
                    - Reduce
                  minBytes:
                    description: The first size. A size is the whole buffer of one rank.
                    maximum: 1073741824
                    minimum: 1
                    type: integer
                    default: 1024
                  maxBytes:
                    description: The size not to pass.
                    maximum: 1073741824
                    minimum: 1
                    type: integer
                    default: 16777216
                type: object
                x-kubernetes-validations:
                - message: maxBytes must be at least minBytes
                  rule: self.maxBytes >= self.minBytes
              sweep:
                description: 'Variants of `cluster` and `training` or `serving` to rank: every combination of the lists that
                  are not empty.'
                properties:
                  layouts:
                    description: With All, each of tp, pp, virtualStages, cp, ep and etp that has no list here takes every
                      valid value. With `serving`, batch and redundantExperts take their usual values.
                    enum:
                    - Listed
                    - All
                    type: string
                    default: Listed
                  hardware:
                    description: Presets, for cluster.hardware.
                    items:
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
                    maxItems: 256
                    type: array
                    default: []
                  devices:
                    description: Device counts, for cluster.devices.
                    items:
                      maximum: 1048576
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  scaleUpGbps:
                    description: Line rates, for cluster.scaleUp.bandwidthGbps.
                    items:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  scaleOutGbps:
                    description: Line rates, for cluster.scaleOut.bandwidthGbps.
                    items:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  wiring:
                    description: Topologies, for cluster.topology.wiring.
                    items:
                      enum: *id007
                      type: string
                    maxItems: 256
                    type: array
                    default: []
                  oversubscriptionPercent:
                    description: Values of cluster.topology.oversubscriptionPercent.
                    items:
                      maximum: 12800
                      minimum: 100
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  tp:
                    description: Tensor-parallel sizes; with `serving`, for attentionTP.
                    items:
                      maximum: 1024
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  pp:
                    description: Numbers of pipeline stages.
                    items:
                      maximum: 256
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  virtualStages:
                    description: Numbers of model chunks on each stage.
                    items:
                      maximum: 1024
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  cp:
                    description: Context-parallel sizes.
                    items:
                      maximum: 1024
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  ep:
                    description: Expert-parallel sizes; with `serving`, the same as `devices`.
                    items:
                      maximum: 65536
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  etp:
                    description: Tensor-parallel sizes inside experts.
                    items:
                      maximum: 1024
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  zeroStage:
                    description: ZeRO stages.
                    items:
                      maximum: 3
                      minimum: 0
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  globalBatch:
                    description: Values of training.batch.global.
                    items:
                      maximum: 16777216
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  microBatch:
                    description: Values of training.batch.micro.
                    items:
                      maximum: 65536
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  recompute:
                    description: Values of training.recompute.
                    items:
                      enum: *id008
                      type: string
                    maxItems: 256
                    type: array
                    default: []
                  recomputeModules:
                    description: Lists for training.recomputeModules, which vary only the variants with Selective.
                    items:
                      items:
                        description: What Selective recomputation can repeat, by Megatron's names.
                        enum: *id009
                        type: string
                      maxItems: 7
                      type: array
                    maxItems: 256
                    type: array
                    default: []
                  recomputeLayers:
                    description: Values of training.recomputeLayers, which vary only the variants with Full.
                    items:
                      maximum: 1024
                      minimum: 0
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  schedule:
                    description: Pipeline schedules.
                    items:
                      enum:
                      - OneFOneB
                      - ZeroBubble
                      - DualPipe
                      - DualPipeV
                      type: string
                    maxItems: 256
                    type: array
                    default: []
                  dispatcher:
                    description: How tokens reach their experts.
                    items:
                      enum:
                      - AllToAll
                      - AllGather
                      - DeepEP
                      - HybridEP
                      type: string
                    maxItems: 256
                    type: array
                    default: []
                  overlap:
                    description: Lists for training.overlap.
                    items:
                      items:
                        enum: *id010
                        type: string
                      maxItems: 5
                      type: array
                    maxItems: 256
                    type: array
                    default: []
                  redundantExperts:
                    description: Values of serving.redundantExperts.
                    items:
                      maximum: 65536
                      minimum: 0
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  batch:
                    description: Values of serving.decode.batch.
                    items:
                      maximum: 65536
                      minimum: 1
                      type: integer
                    maxItems: 256
                    type: array
                    default: []
                  network:
                    description: Variants of `network` to rank, for any form of run in Network or Packet mode. No other list
                      may be given.
                    properties:
                      congestionControl:
                        description: Values of network.transport.congestionControl.
                        items:
                          enum: &id013
                          - DCQCN
                          - HPCC
                          - TIMELY
                          - DCTCP
                          - None
                          type: string
                        maxItems: 5
                        type: array
                        default: []
                      routing:
                        description: Values of network.routing.
                        items:
                          enum: &id011
                          - Adaptive
                          - ECMP
                          - Spray
                          type: string
                        maxItems: 3
                        type: array
                        default: []
                      seed:
                        description: Values of network.seed, over which each of the others is averaged.
                        items:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          maximum: 2147483648
                        maxItems: 32
                        type: array
                        default: []
                    type: object
                  withinPercent:
                    description: With layouts All and over 2,000 variants, those that cannot come this close to the best are
                      not simulated.
                    maximum: 100
                    minimum: 1
                    type: integer
                    default: 25
                  rankBy:
                    description: The whole job's throughput, or each device's; they differ only if `devices` is varied. Serving
                      is always ranked by each device's.
                    enum:
                    - TokensPerSecond
                    - TokensPerDevice
                    type: string
                    default: TokensPerSecond
                  shards:
                    description: Pods of the Indexed Job, or local processes. The result does not depend on it.
                    maximum: 64
                    minimum: 1
                    type: integer
                    default: 4
                type: object
                x-kubernetes-validations:
                - message: the sweep has more than 50,000 variants; list fewer values, or split it into several runs
                  rule: '(size(self.hardware) > 0 ? double(size(self.hardware)) : 1.0) * (size(self.devices) > 0 ? double(size(self.devices))
                    : 1.0) * (size(self.scaleUpGbps) > 0 ? double(size(self.scaleUpGbps)) : 1.0) * (size(self.scaleOutGbps)
                    > 0 ? double(size(self.scaleOutGbps)) : 1.0) * (size(self.wiring) > 0 ? double(size(self.wiring)) : 1.0)
                    * (size(self.oversubscriptionPercent) > 0 ? double(size(self.oversubscriptionPercent)) : 1.0) * (size(self.tp)
                    > 0 ? double(size(self.tp)) : 1.0) * (size(self.pp) > 0 ? double(size(self.pp)) : 1.0) * (size(self.virtualStages)
                    > 0 ? double(size(self.virtualStages)) : 1.0) * (size(self.cp) > 0 ? double(size(self.cp)) : 1.0) * (size(self.ep)
                    > 0 ? double(size(self.ep)) : 1.0) * (size(self.etp) > 0 ? double(size(self.etp)) : 1.0) * (size(self.zeroStage)
                    > 0 ? double(size(self.zeroStage)) : 1.0) * (size(self.globalBatch) > 0 ? double(size(self.globalBatch))
                    : 1.0) * (size(self.microBatch) > 0 ? double(size(self.microBatch)) : 1.0) * (size(self.recompute) > 0
                    ? double(size(self.recompute)) : 1.0) * (size(self.recomputeModules) > 0 ? double(size(self.recomputeModules))
                    : 1.0) * (size(self.recomputeLayers) > 0 ? double(size(self.recomputeLayers)) : 1.0) * (size(self.schedule)
                    > 0 ? double(size(self.schedule)) : 1.0) * (size(self.dispatcher) > 0 ? double(size(self.dispatcher))
                    : 1.0) * (size(self.overlap) > 0 ? double(size(self.overlap)) : 1.0) <= 50000.0'
              network:
                description: Options of Network and Packet mode.
                properties:
                  routing:
                    enum: *id011
                    type: string
                    description: 'ECMP hashes a flow onto one of its shortest paths, where it may meet others. Adaptive and
                      Spray spread it over all: evenly, except that in Packet mode Adaptive gives each packet the shortest
                      queue.'
                    default: Adaptive
                  seed:
                    description: Of the ECMP hash, and of Packet mode's marks and losses.
                    exclusiveMaximum: true
                    minimum: 0
                    type: integer
                    maximum: 2147483648
                    default: 0
                  lanes:
                    description: 'Default: all traffic in one lane.'
                    items:
                      description: A virtual lane. Traffic takes the first lane that matches it, or else a lane of priority
                        0 and weight 1.
                      properties:
                        traffic:
                          description: 'The classes that it carries. Default: all.'
                          items:
                            enum: &id032
                            - TP
                            - PP
                            - DP
                            - EP
                            - CP
                            - H2D
                            type: string
                          maxItems: 6
                          type: array
                          default: []
                        job:
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: 'Only this job''s traffic; the run''s own job is `main`. Default: every job''s.'
                        plane:
                          enum: &id012
                          - ScaleUp
                          - ScaleOut
                          - Host
                          type: string
                          description: 'Only transfers whose pace this network sets; host traffic counts as ScaleUp too. Default:
                            any.'
                        priority:
                          description: A lane gets only what lanes of a higher priority leave.
                          maximum: 7
                          minimum: 0
                          type: integer
                          default: 0
                        weight:
                          description: Lanes of one priority share a link in proportion to their weights.
                          maximum: 1000
                          minimum: 1
                          type: integer
                          default: 1
                      type: object
                    maxItems: 16
                    type: array
                    default: []
                  slowDevices:
                    description: Devices that compute slowly.
                    items:
                      description: A device that computes slowly.
                      properties:
                        device:
                          description: Its number in the fabric, which in a run with one job is its rank.
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          maximum: 32768
                        speedPercent:
                          description: Its speed, as a share of the others'.
                          maximum: 100
                          minimum: 1
                          type: integer
                      required:
                      - device
                      - speedPercent
                      type: object
                    maxItems: 256
                    type: array
                    default: []
                  slowLinks:
                    description: Links that run below their rate.
                    items:
                      description: Links that run below their rate, in both directions.
                      properties:
                        plane:
                          enum: *id012
                          type: string
                          description: The network that they belong to.
                          default: ScaleOut
                        device:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: This device's links.
                          maximum: 32768
                        switch:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: The uplinks of this leaf, or on ScaleUp of this node's switch, counted from 0.
                          maximum: 32768
                        speedPercent:
                          description: Their rate, as a share of the normal one.
                          maximum: 100
                          minimum: 1
                          type: integer
                      required:
                      - speedPercent
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of device, switch
                        rule: '[has(self.device), has(self.switch)].filter(x, x).size() == 1'
                    maxItems: 256
                    type: array
                    default: []
                  failedLinks:
                    description: Links, switches and planes that are down.
                    items:
                      description: Links that carry nothing. Traffic takes the shortest paths that are left, or another device's
                        NIC.
                      properties:
                        plane:
                          enum: *id012
                          type: string
                          description: The network that they belong to.
                          default: ScaleOut
                        device:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: This device's links.
                          maximum: 32768
                        switch:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: Every link of this switch. The network's switches are counted from 0, leaves first
                            and then spines.
                          maximum: 32768
                        spine:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: Every link of this spine, counted from 0.
                          maximum: 32768
                        side:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: A whole plane of a multi-plane network, or rail of a rail-only one, counted from 0.
                          maximum: 32768
                        uplink:
                          exclusiveMaximum: true
                          minimum: 0
                          type: integer
                          description: Only this one, counted from 0, of the device's links or of the switch's links to other
                            switches.
                          maximum: 32768
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of device, switch, spine, side
                        rule: '[has(self.device), has(self.switch), has(self.spine), has(self.side)].filter(x, x).size() ==
                          1'
                    maxItems: 256
                    type: array
                    default: []
                  transport:
                    description: How NICs and switches treat packets. What is left out comes from `config`, or else is what
                      SimAI ships.
                    properties:
                      congestionControl:
                        enum: *id013
                        type: string
                        description: 'What sets a flow''s rate on the scale-out network. Default: DCQCN.'
                      config:
                        description: A SimAI.conf.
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
                      window:
                        type: boolean
                        description: 'Whether a flow keeps at most one bandwidth-delay product unacknowledged. Default: true.'
                      lossless:
                        description: Whether scale-out switches pause their senders with PFC. If not, they drop what does
                          not fit.
                        type: boolean
                        default: true
                      payloadBytes:
                        maximum: 65536
                        minimum: 64
                        type: integer
                        description: 'Of a packet. Default: 9000.'
                      bufferMebibytes:
                        maximum: 65536
                        minimum: 1
                        type: integer
                        description: 'The shared buffer of a scale-out switch. Default: 32.'
                      creditKibibytes:
                        maximum: 1048576
                        minimum: 64
                        type: integer
                        description: 'What a scale-up switch holds for each port and lane. Default: 256, which is assumed;
                          with SimAI''s flow model, an eighth of the buffer.'
                      flowModel:
                        enum:
                        - Library
                        - SimAI
                        type: string
                        description: 'Library sends the flows of Network mode, with the preset''s overheads. SimAI sends its
                          rings message by message, at line rate. Default: SimAI with `config`, or with a topology file and
                          no `training`.'
                      sendLatencyNanoseconds:
                        maximum: 1000000000
                        minimum: 0
                        type: integer
                        description: 'Before each message of SimAI''s flow model, or of `flows`: AS_SEND_LAT. Default: 6000,
                          and 0 for `flows`.'
                      pxn:
                        description: 'In SimAI''s flow model, rings change rail inside the server: AS_PXN_ENABLE.'
                        type: boolean
                        default: false
                      nvls:
                        description: 'In SimAI''s flow model, the NVSwitch adds up tensor-parallel all-reduces of 8 ranks
                          or more: AS_NVLS_ENABLE.'
                        type: boolean
                        default: false
                      shortcuts:
                        enum:
                        - Auto
                        - Always
                        - Never
                        type: string
                        description: Whether to simulate a repeated collective once, fold what is symmetric, and jump over
                          steady states. Auto does so if every packet would take over 100 million events.
                        default: Auto
                      maxMillionEvents:
                        description: The budget. A core simulates some 15 million events a second.
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        default: 3000
                    type: object
                  jobs:
                    description: Other jobs on the fabric, which grows to hold them.
                    items:
                      description: A job that trains on further nodes of the same fabric, iteration after iteration.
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
                                  default: *id014
                              type: object
                              x-kubernetes-validations:
                              - *id015
                            model:
                              description: 'The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override
                                the other two.'
                              properties:
                                preset:
                                  enum: *id016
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
                                  required: *id006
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
                              - *id017
                              default: {}
                            stack:
                              enum: *id018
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
                                  enum: *id019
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
                                  default: *id020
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
                                  enum: *id021
                                  type: string
                                  default: Ring
                                dispatcher:
                                  description: How tokens reach their experts. DeepEP and HybridEP send a token once to each
                                    node that has experts for it.
                                  enum: *id022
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
                                stageLayers: *id023
                                unevenStages: false
                                sequenceParallel: true
                                zeroStage: 1
                                contextExchange: Ring
                                dispatcher: AllToAll
                                fp8Dispatch: false
                            recompute:
                              enum: *id008
                              type: string
                              description: 'What the backward pass computes again instead of storing: nothing, some modules,
                                or whole layers.'
                              default: None
                            recomputeModules:
                              description: 'With Selective. Default: core_attn.'
                              items:
                                description: What Selective recomputation can repeat, by Megatron's names.
                                enum: *id009
                                type: string
                              maxItems: 7
                              type: array
                              default: *id024
                            recomputeLayers:
                              maximum: 1024
                              minimum: 0
                              type: integer
                              description: 'With Full: how many layers of each stage. Default: all.'
                            routing:
                              enum: *id025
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
                              enum: *id026
                              type: string
                              description: Flash is one causal kernel. Unfused writes the whole score matrix to memory.
                              default: Flash
                            precision:
                              enum: *id027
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
                                enum: *id010
                                type: string
                              maxItems: 5
                              type: array
                              default: *id028
                            swap:
                              description: What is kept in host memory and crosses the host link when it is needed.
                              items:
                                enum: *id029
                                type: string
                              maxItems: 2
                              type: array
                              default: *id030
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
                          - *id031
                        delayMilliseconds:
                          description: How long after the main job it starts. Bursts of traffic that no longer coincide do
                            not collide.
                          maximum: 3600000
                          minimum: 0
                          type: integer
                          default: 0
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
                type: object
                x-kubernetes-validations:
                - message: each job needs a name of its own, other than main
                  rule: self.jobs.all(a, a.name != 'main' && self.jobs.exists_one(b, b.name == a.name))
                - message: a lane's job must be main or the name of one of the jobs
                  rule: self.lanes.all(a, !has(a.job) || a.job == 'main' || self.jobs.exists(b, b.name == a.job))
              replay:
                description: How Replay mode runs. Each of `cluster.devices` becomes an MPI rank on a CPU.
                properties:
                  pods:
                    description: Pods that share the ranks evenly. With no cluster, groups of processes that talk over loopback
                      TCP.
                    maximum: 1024
                    minimum: 1
                    type: integer
                    default: 1
                  scaleDown:
                    description: Every message is this many times smaller than the workload's.
                    maximum: 1073741824
                    minimum: 1
                    type: integer
                    default: 1
                  repeats:
                    description: Timed calls of each operation and size; the median is reported.
                    maximum: 10000
                    minimum: 1
                    type: integer
                    default: 10
                  startTimeout:
                    description: The longest to wait for all ranks to start, which includes finding nodes for the further
                      pods.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 10m
                  callTimeout:
                    description: The longest that one call may take.
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[smh]){1,3}$
                    type: string
                    default: 2m
                type: object
              qosPolicy:
                description: The QoSPolicy whose lanes the job takes, except where one of `network.lanes` matches.
                properties:
                  name:
                    description: Its name.
                    maxLength: 40
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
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
            - cluster
            type: object
            x-kubernetes-validations:
            - message: network needs mode Network or Packet; Analytical mode has no lanes, faults or other jobs
              rule: '!has(self.network) || self.mode in [''Network'', ''Packet'']'
            - message: network.transport and sweep.network.congestionControl need mode Packet
              rule: '!has(self.network) || !has(self.network.transport) || self.mode == ''Packet'''
            - message: flows needs mode Packet or Network, and takes no network.jobs
              rule: '!has(self.flows) || (self.mode in [''Network'', ''Packet''] && (!has(self.network) || size(self.network.jobs)
                == 0))'
            - message: sweep.network needs mode Network or Packet, no other list, and training, workload or flows
              rule: '!has(self.sweep) || !has(self.sweep.network) || self.mode in [''Network'', ''Packet'']'
            - message: qosPolicy needs mode Network or Packet; no other mode has lanes
              rule: '!has(self.qosPolicy) || self.mode in [''Network'', ''Packet'']'
            - message: workload.busbw needs mode Analytical; remove it to simulate the cluster's network
              rule: '!has(self.workload) || !has(self.workload.busbw) || self.mode == ''Analytical'''
            - message: serving needs mode Analytical
              rule: '!has(self.serving) || self.mode == ''Analytical'''
            - message: sweep needs training or serving, and mode Analytical, Network or Packet
              rule: '!has(self.sweep) || has(self.sweep.network) || ((has(self.training) || has(self.serving)) && self.mode
                != ''Replay'')'
            - message: a sweep of serving varies only the cluster's lists, ep, tp, redundantExperts and batch
              rule: '!has(self.sweep) || !has(self.serving) || (size(self.sweep.pp) == 0 && size(self.sweep.virtualStages)
                == 0 && size(self.sweep.cp) == 0 && size(self.sweep.etp) == 0 && size(self.sweep.zeroStage) == 0 && size(self.sweep.globalBatch)
                == 0 && size(self.sweep.microBatch) == 0 && size(self.sweep.recompute) == 0 && size(self.sweep.recomputeModules)
                == 0 && size(self.sweep.recomputeLayers) == 0 && size(self.sweep.schedule) == 0 && size(self.sweep.dispatcher)
                == 0 && size(self.sweep.overlap) == 0)'
            - message: sweep.redundantExperts and sweep.batch need serving; training has globalBatch and microBatch
              rule: '!has(self.sweep) || !has(self.training) || (size(self.sweep.redundantExperts) == 0 && size(self.sweep.batch)
                == 0)'
            - message: the sweep has more than 500 variants; list fewer values, or split it into several runs
              rule: '!has(self.sweep) || !(self.mode in [''Network'', ''Packet'']) || (size(self.sweep.hardware) > 0 ? double(size(self.sweep.hardware))
                : 1.0) * (size(self.sweep.devices) > 0 ? double(size(self.sweep.devices)) : 1.0) * (size(self.sweep.scaleUpGbps)
                > 0 ? double(size(self.sweep.scaleUpGbps)) : 1.0) * (size(self.sweep.scaleOutGbps) > 0 ? double(size(self.sweep.scaleOutGbps))
                : 1.0) * (size(self.sweep.wiring) > 0 ? double(size(self.sweep.wiring)) : 1.0) * (size(self.sweep.oversubscriptionPercent)
                > 0 ? double(size(self.sweep.oversubscriptionPercent)) : 1.0) * (size(self.sweep.tp) > 0 ? double(size(self.sweep.tp))
                : 1.0) * (size(self.sweep.pp) > 0 ? double(size(self.sweep.pp)) : 1.0) * (size(self.sweep.virtualStages) >
                0 ? double(size(self.sweep.virtualStages)) : 1.0) * (size(self.sweep.cp) > 0 ? double(size(self.sweep.cp))
                : 1.0) * (size(self.sweep.ep) > 0 ? double(size(self.sweep.ep)) : 1.0) * (size(self.sweep.etp) > 0 ? double(size(self.sweep.etp))
                : 1.0) * (size(self.sweep.zeroStage) > 0 ? double(size(self.sweep.zeroStage)) : 1.0) * (size(self.sweep.globalBatch)
                > 0 ? double(size(self.sweep.globalBatch)) : 1.0) * (size(self.sweep.microBatch) > 0 ? double(size(self.sweep.microBatch))
                : 1.0) * (size(self.sweep.recompute) > 0 ? double(size(self.sweep.recompute)) : 1.0) * (size(self.sweep.recomputeModules)
                > 0 ? double(size(self.sweep.recomputeModules)) : 1.0) * (size(self.sweep.recomputeLayers) > 0 ? double(size(self.sweep.recomputeLayers))
                : 1.0) * (size(self.sweep.schedule) > 0 ? double(size(self.sweep.schedule)) : 1.0) * (size(self.sweep.dispatcher)
                > 0 ? double(size(self.sweep.dispatcher)) : 1.0) * (size(self.sweep.overlap) > 0 ? double(size(self.sweep.overlap))
                : 1.0) <= 500.0'
            - message: replay and benchmark need mode Replay
              rule: '!(has(self.replay) || has(self.benchmark)) || self.mode == ''Replay'''
            - message: in mode Replay, cluster.devices must be from 2 to 1024, and replay.pods must divide them into at most
                64 ranks each
              rule: 'self.mode != ''Replay'' || (self.cluster.devices >= 2 && self.cluster.devices <= 1024 && self.cluster.devices
                % (has(self.replay) ? self.replay.pods : 1) == 0 && self.cluster.devices <= 64 * (has(self.replay) ? self.replay.pods
                : 1))'
            - message: collectives needs mode Analytical, Packet or Replay, and cluster.devices from 2 to 256
              rule: '!has(self.collectives) || (self.mode != ''Network'' && self.cluster.devices >= 2 && self.cluster.devices
                <= 256)'
            - message: set exactly one of training, workload, serving, collectives, benchmark, flows
              rule: '[has(self.training), has(self.workload), has(self.serving), has(self.collectives), has(self.benchmark),
                has(self.flows)].filter(x, x).size() == 1'
            - message: it cannot be changed, except for job; create another resource
              rule: '(has(self.mode) ? has(oldSelf.mode) && self.mode == oldSelf.mode : !has(oldSelf.mode)) && (has(self.cluster)
                ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)) && (has(self.training)
                ? has(oldSelf.training) && self.training == oldSelf.training : !has(oldSelf.training)) && (has(self.workload)
                ? has(oldSelf.workload) && self.workload == oldSelf.workload : !has(oldSelf.workload)) && (has(self.flows)
                ? has(oldSelf.flows) && self.flows == oldSelf.flows : !has(oldSelf.flows)) && (has(self.serving) ? has(oldSelf.serving)
                && self.serving == oldSelf.serving : !has(oldSelf.serving)) && (has(self.collectives) ? has(oldSelf.collectives)
                && self.collectives == oldSelf.collectives : !has(oldSelf.collectives)) && (has(self.benchmark) ? has(oldSelf.benchmark)
                && self.benchmark == oldSelf.benchmark : !has(oldSelf.benchmark)) && (has(self.sweep) ? has(oldSelf.sweep)
                && self.sweep == oldSelf.sweep : !has(oldSelf.sweep)) && (has(self.network) ? has(oldSelf.network) && self.network
                == oldSelf.network : !has(oldSelf.network)) && (has(self.replay) ? has(oldSelf.replay) && self.replay == oldSelf.replay
                : !has(oldSelf.replay)) && (has(self.qosPolicy) ? has(oldSelf.qosPolicy) && self.qosPolicy == oldSelf.qosPolicy
                : !has(oldSelf.qosPolicy)) && (has(self.output) ? has(oldSelf.output) && self.output == oldSelf.output : !has(oldSelf.output))'
          status:
            description: The result, once the simulator's Job has finished.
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
                description: A simulated iteration, or a study. Only Replay mode measures, and it predicts no iteration.
                properties:
                  mode:
                    description: What made the prediction.
                    enum:
                    - Analytical
                    - Network
                    - Packet
                    - SimAITable
                    - Replay
                    type: string
                  hardware:
                    type: string
                    description: The preset. SimAI's table model uses none.
                  calibrated:
                    description: Whether the model was fitted to measurements of this kind of run on this hardware.
                    type: boolean
                  devices:
                    description: Devices that the job runs on.
                    type: integer
                  layout:
                    description: The parallel layout, with the sizes that follow from it.
                    properties:
                      tp:
                        description: Tensor-parallel size.
                        type: integer
                      cp:
                        description: Context-parallel size.
                        type: integer
                      ep:
                        description: Expert-parallel size.
                        type: integer
                      dp:
                        description: Data-parallel size.
                        type: integer
                      pp:
                        description: Pipeline stages.
                        type: integer
                      microBatches:
                        description: In one iteration of one replica.
                        type: integer
                    required:
                    - tp
                    - cp
                    - ep
                    - dp
                    - pp
                    - microBatches
                    type: object
                  iterationSeconds:
                    type: number
                    description: The time of one training step; with `serving`, of a decode step with the table. With `flows`,
                      when the last one ends.
                  fits:
                    type: boolean
                    description: False if a device needs more memory than it has. Always true for a workload file, which has
                      no model.
                  breakdown:
                    description: Where the iteration goes on the busiest pipeline stage. The parts add up to it.
                    properties:
                      computeSeconds:
                        description: Computing, recomputation and the optimizer included.
                        type: number
                      exposedSeconds:
                        additionalProperties:
                          type: number
                        description: Waiting for transfers that no compute hides, by process group.
                        type: object
                      bubbleSeconds:
                        description: Waiting for other stages.
                        type: number
                    required:
                    - computeSeconds
                    - exposedSeconds
                    - bubbleSeconds
                    type: object
                  measuredError:
                    description: How far off Analytical mode's time was on published runs like this one, each with its model
                      left out of the fit. The simulator was designed with those runs in view, so expect more error on others.
                    properties:
                      kind:
                        description: What those runs have in common with this one.
                        type: string
                      runs:
                        description: How many there are; 0 if none.
                        type: integer
                      meanPercent:
                        type: number
                        description: Their mean absolute error.
                      worstPercent:
                        type: number
                        description: Their largest.
                      untested:
                        description: Settings of this run that none of them had.
                        items:
                          type: string
                        type: array
                    required:
                    - kind
                    - runs
                    type: object
                  throughput:
                    description: What the job gets done.
                    properties:
                      globalBatch:
                        description: Sequences in one iteration.
                        type: integer
                      parameters:
                        description: The model's size.
                        type: integer
                      tokensPerSecond:
                        description: Of the whole job.
                        type: number
                      teraflopsPerDevice:
                        description: 'Model FLOPs only: recomputation does not count.'
                        type: number
                      mfuPercent:
                        description: 'Model FLOPs utilisation: the share of the peak at the job''s precision.'
                        type: number
                    required:
                    - globalBatch
                    - parameters
                    - tokensPerSecond
                    - teraflopsPerDevice
                    - mfuPercent
                    type: object
                  memoryGibibytes:
                    description: The fullest device, in gibibytes.
                    properties:
                      stage:
                        description: Its pipeline stage.
                        type: integer
                      weights:
                        description: The 16-bit weights.
                        type: number
                      gradients:
                        description: Their gradients.
                        type: number
                      optimizer:
                        description: Adam's state.
                        type: number
                      activations:
                        description: What is saved for backward passes, at its peak.
                        type: number
                      runtime:
                        description: An allowance for the driver, communication buffers and workspaces.
                        type: number
                      total:
                        description: All of the above.
                        type: number
                      capacity:
                        description: What the device has.
                        type: number
                    required:
                    - stage
                    - weights
                    - gradients
                    - optimizer
                    - activations
                    - runtime
                    - total
                    - capacity
                    type: object
                  network:
                    description: What Network mode found on the fabric.
                    properties:
                      jobs:
                        description: Every job's iteration time.
                        items:
                          description: One job on the shared fabric.
                          properties:
                            name:
                              description: The run's own job is `main`.
                              type: string
                            iterationSeconds:
                              description: Its first iteration.
                              type: number
                          required:
                          - name
                          - iterationSeconds
                          type: object
                        type: array
                      traffic:
                        description: How much sharing, narrow uplinks, collisions and slow links stretched each class of traffic.
                        items:
                          description: How one class of the main job's traffic fared.
                          properties:
                            traffic:
                              enum: *id032
                              type: string
                              description: The class.
                            slowdown:
                              description: Its time on the wire over the time at its devices' full rate; 1 if nothing was
                                in its way.
                              type: number
                          required:
                          - traffic
                          - slowdown
                          type: object
                        type: array
                      busiestLinks:
                        description: The busiest links of each network.
                        items:
                          description: One of the links that carried most for their rate.
                          properties:
                            link:
                              description: From where to where.
                              type: string
                            alike:
                              description: How many links, this one included, carried just the same.
                              type: integer
                            utilizationPercent:
                              description: The share of the simulated time that it would need at its full rate.
                              type: number
                          required:
                          - link
                          - alike
                          - utilizationPercent
                          type: object
                        type: array
                    required:
                    - jobs
                    - traffic
                    - busiestLinks
                    type: object
                  packet:
                    description: What Packet mode found. The counts are of the packets that were simulated.
                    properties:
                      congestionControl:
                        enum: *id013
                        type: string
                        description: The one that was used.
                      idealSeconds:
                        type: number
                        description: The same flows with ideal sharing, as in Network mode. Absent for over 1,000 `flows`.
                      flows:
                        description: Queue pairs that ended.
                        type: integer
                      packets:
                        description: Data packets sent.
                        type: integer
                      marks:
                        description: Packets that ECN marked.
                        type: integer
                      pauses:
                        description: PFC pause frames. Resumes are not counted.
                        type: integer
                      drops:
                        description: Packets lost to a full buffer or a link's error rate.
                        type: integer
                      resentBytes:
                        description: Sent again after a loss.
                        type: integer
                      maxQueueBytes:
                        description: The longest queue of any port.
                        type: integer
                      events:
                        description: What the run cost.
                        type: integer
                      simulatedPercent:
                        description: The share of all traffic that was simulated packet by packet; shortcuts stood for the
                          rest.
                        type: number
                      pausedLinks:
                        description: Those that were paused longest.
                        items:
                          description: A link whose receiver has held back its sender.
                          properties:
                            by:
                              description: The switch that sent the pauses.
                              type: string
                            paused:
                              description: The switch or device that got them.
                              type: string
                            pauses:
                              description: How many.
                              type: integer
                            seconds:
                              description: For how long, added up over its lanes.
                              type: number
                          required:
                          - by
                          - paused
                          - pauses
                          - seconds
                          type: object
                        type: array
                    required:
                    - congestionControl
                    - flows
                    - packets
                    - marks
                    - pauses
                    - drops
                    - resentBytes
                    - maxQueueBytes
                    - events
                    - simulatedPercent
                    type: object
                  flows:
                    description: A list of flows, and how long they took.
                    properties:
                      count:
                        description: How many.
                        type: integer
                      bytes:
                        description: In all.
                        type: integer
                      fastestSeconds:
                        description: The shortest time from a flow's start to its end.
                        type: number
                      medianSeconds:
                        description: The median.
                        type: number
                      slowestSeconds:
                        description: The longest.
                        type: number
                    required:
                    - count
                    - bytes
                    - fastestSeconds
                    - medianSeconds
                    - slowestSeconds
                    type: object
                  transports:
                    items:
                      description: One congestion control with one routing, over all seeds.
                      properties:
                        congestionControl:
                          enum: *id013
                          type: string
                          description: Absent in Network mode.
                        routing:
                          enum: *id011
                          type: string
                          description: How flows take their paths.
                        meanSeconds:
                          description: Of the iteration, or until the last flow ends.
                          type: number
                        fastestSeconds:
                          description: With the luckiest seed.
                          type: number
                        slowestSeconds:
                          description: With the unluckiest.
                          type: number
                        pauses:
                          description: PFC pause frames, on average.
                          type: integer
                      required:
                      - routing
                      - meanSeconds
                      - fastestSeconds
                      - slowestSeconds
                      - pauses
                      type: object
                    type: array
                    description: 'With `sweep.network`: its variants, fastest first. The rest of the summary describes the
                      first.'
                  sweep:
                    description: The ranking. The rest of the summary describes the best variant, or the smallest if none
                      fits.
                    properties:
                      variants:
                        description: All that were tried.
                        type: integer
                      invalid:
                        description: Those whose sizes do not go together.
                        type: integer
                      tooBig:
                        description: Those that do not fit in memory.
                        type: integer
                      tooSlow:
                        type: integer
                        description: 'With `serving`: those that miss its target. If all that fit do, the summary describes
                          the quickest.'
                      pruned:
                        description: Those that were not simulated, since their layers alone put them past `withinPercent`.
                        type: integer
                      ranked:
                        description: The others.
                        type: integer
                      best:
                        description: The first of them; ranking.csv has every one.
                        items:
                          description: A variant that fits in memory.
                          properties:
                            settings:
                              additionalProperties:
                                type: string
                              description: Its value for each list of the sweep that varies.
                              type: object
                            iterationSeconds:
                              description: The time of one training step, or decode step.
                              type: number
                            tokensPerSecond:
                              description: Of the whole job.
                              type: number
                            tokensPerSecondPerDevice:
                              type: number
                              description: 'With `serving`: output tokens.'
                            tokenMilliseconds:
                              type: number
                              description: 'With `serving`: the time per output token.'
                            memoryGibibytes:
                              description: On the fullest device.
                              type: number
                            behindPercent:
                              description: How much less it gets done than the best, by `rankBy`.
                              type: number
                          required:
                          - settings
                          - iterationSeconds
                          - tokensPerSecond
                          - memoryGibibytes
                          - behindPercent
                          type: object
                        type: array
                      flags:
                        description: The best variant's layout, as the flags or settings of its stack.
                        items:
                          type: string
                        type: array
                    required:
                    - variants
                    - invalid
                    - tooBig
                    - ranked
                    - best
                    type: object
                  serving:
                    description: Step times with a table and with its baseline.
                    properties:
                      baseline:
                        description: 'What `before` is of: the default layout, or serving.baseline.'
                        enum:
                        - Default
                        - Table
                        type: string
                      generated:
                        description: The traffic is known to be made up.
                        type: boolean
                      decode:
                        description: What the table does to the steps of one phase.
                        properties:
                          tokens:
                            description: In one step, for each device. In decode these are the requests; their draft tokens
                              are not counted.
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
                            required: &id033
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
                            required: *id033
                            type: object
                          evenSeconds:
                            description: A step of the default layout, if all experts were equally popular.
                            type: number
                          imbalanceBefore:
                            description: The baseline's imbalance in tokens.
                            type: number
                          imbalanceAfter:
                            description: The table's imbalance in tokens.
                            type: number
                          gainPercent:
                            description: How much shorter a step is with the table; negative if it is longer.
                            type: number
                          paybackSeconds:
                            type: number
                            description: Serving at full load for this long makes up for the restart. Absent if the gain is
                              under 1%.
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
                        required: &id034
                        - tokens
                        - before
                        - after
                        - evenSeconds
                        - imbalanceBefore
                        - imbalanceAfter
                        - gainPercent
                        type: object
                      prefill:
                        description: What the table does to the steps of one phase.
                        properties:
                          tokens:
                            description: In one step, for each device. In decode these are the requests; their draft tokens
                              are not counted.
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
                            required: *id033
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
                            required: *id033
                            type: object
                          evenSeconds:
                            description: A step of the default layout, if all experts were equally popular.
                            type: number
                          imbalanceBefore:
                            description: The baseline's imbalance in tokens.
                            type: number
                          imbalanceAfter:
                            description: The table's imbalance in tokens.
                            type: number
                          gainPercent:
                            description: How much shorter a step is with the table; negative if it is longer.
                            type: number
                          paybackSeconds:
                            type: number
                            description: Serving at full load for this long makes up for the restart. Absent if the gain is
                              under 1%.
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
                        required: *id034
                        type: object
                      memoryGibibytes:
                        description: Weights, the decode batch's cache and the runtime on the fullest device, with the table.
                        type: number
                    required:
                    - baseline
                    - generated
                    - decode
                    - prefill
                    - memoryGibibytes
                    type: object
                  replay:
                    description: What real MPI ranks measured on CPUs. Every payload arrived intact, or there would be no
                      summary.
                    properties:
                      ranks:
                        description: MPI processes.
                        type: integer
                      nodes:
                        description: The pods or hosts that they ran on.
                        type: integer
                      loopback:
                        description: True if those were only groups of processes on one machine, so that no network was measured.
                        type: boolean
                      library:
                        description: The MPI library and its version.
                        type: string
                      scaleDown:
                        description: How many times smaller than the workload's the messages were.
                        type: integer
                      transfers:
                        description: The largest sizes of each group and operation; replay.csv has every one.
                        items:
                          description: One operation and size, run by all groups of its kind at once.
                          properties:
                            group:
                              description: The process group, by MindSpeed's name; world is all ranks.
                              type: string
                            operation:
                              description: Such as all-reduce.
                              type: string
                            ranks:
                              description: Members of one group.
                              type: integer
                            nodes:
                              description: Pods or hosts that one group spans.
                              type: integer
                            bytes:
                              description: The whole buffer of one rank as it was sent, after scaling.
                              type: integer
                            calls:
                              description: In one iteration, by one rank of every pipeline stage together.
                              type: integer
                            seconds:
                              description: 'Of one call: the slowest rank''s time, and the median of the repeats.'
                              type: number
                            algorithmGigabytesPerSecond:
                              description: Bytes over seconds.
                              type: number
                            busGigabytesPerSecond:
                              description: The same, scaled to what crosses one rank's link, as in nccl-tests.
                              type: number
                          required:
                          - group
                          - operation
                          - ranks
                          - nodes
                          - bytes
                          - calls
                          - seconds
                          - algorithmGigabytesPerSecond
                          - busGigabytesPerSecond
                          type: object
                        type: array
                    required:
                    - ranks
                    - nodes
                    - loopback
                    - library
                    - scaleDown
                    - transfers
                    type: object
                  collectives:
                    description: The strategies side by side, and the one to use.
                    properties:
                      recommended:
                        description: The one with the least code among those that are about as fast and as lean as the best.
                        enum: &id035
                        - Collectives
                        - AllToAll
                        - Hybrid
                        - PointToPoint
                        type: string
                      reason:
                        description: Why, for people.
                        type: string
                      basis:
                        description: What was simulated and what was measured.
                        type: string
                      blockBytes:
                        description: The size of one rank's block.
                        type: integer
                      strategies:
                        description: From the least code to the most.
                        items:
                          description: What one way of exchanging the blocks costs, for one layer or one round of the pattern.
                          properties:
                            strategy:
                              description: 'Collectives: all-gather with reduce-scatter. AllToAll: among partners only. Hybrid:
                                all-gather, and sends for the sums.'
                              enum: *id035
                              type: string
                            simulatedSeconds:
                              description: On the cluster's hardware, at full size.
                              type: number
                            measuredSeconds:
                              type: number
                              description: 'In Replay mode: on CPUs, at the scaled size.'
                            sentBytes:
                              description: By the rank that sends most.
                              type: integer
                            bufferBytes:
                              description: The exchange's buffers on the rank that needs most, without the library's own scratch
                                space.
                              type: integer
                            relativeError:
                              type: number
                              description: 'In Replay mode: the largest difference from a single process''s result, over that
                                result''s largest value.'
                          required:
                          - strategy
                          - simulatedSeconds
                          - sentBytes
                          - bufferBytes
                          type: object
                        type: array
                    required:
                    - recommended
                    - reason
                    - basis
                    - blockBytes
                    - strategies
                    type: object
                  traffic:
                    description: The kinds of transfer that take longest in all; traffic.csv has every one.
                    items:
                      description: The transfers of one group, operation and size.
                      properties:
                        group:
                          description: The process group, by MindSpeed's name; h2d is the host link.
                          type: string
                        operation:
                          description: Such as all-reduce.
                          type: string
                        bytes:
                          description: The whole buffer of one rank, as in nccl-tests.
                          type: integer
                        calls:
                          description: In one iteration, by one rank of every pipeline stage together.
                          type: integer
                        seconds:
                          description: Of one call, on a quiet fabric.
                          type: number
                      required:
                      - group
                      - operation
                      - bytes
                      - calls
                      - seconds
                      type: object
                    type: array
                required:
                - mode
                - calibrated
                - devices
                type: object
            type: object
            default:
              observedGeneration: -1
