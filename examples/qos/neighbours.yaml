# Two jobs on interleaved servers, under leaves with a quarter of the bandwidth to the spines.
apiVersion: trimtab.dev/v1alpha1
kind: QoSPolicy
metadata: {name: experts}
spec:
  cluster:
    hardware: a3-node
    devices: 128
    topology: {wiring: FatTree, devicesPerLeaf: 32, oversubscriptionPercent: 400}
  training:
    model: {preset: mixtral-8x7b}
    batch: {global: 256}
    parallelism: {pp: 2, tp: 4, ep: 8}
    overlap: [DP]
  network:
    nodeAssignment: Interleaved
    jobs:
      - {name: finetune, devices: 128, training: {model: {preset: llama3-8b}, parallelism: {zeroStage: 3}}}
