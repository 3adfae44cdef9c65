# Seven flows meet at device 0, and PFC alone holds them back. The eighth, the victim, goes elsewhere.
# Remove `lanes` to see the pauses slow it too.
apiVersion: v1
kind: ConfigMap
metadata: {name: incast}
data:
  flows.txt: |
    8 0 67108864
    9 0 67108864
    10 0 67108864
    11 0 67108864
    12 0 67108864
    13 0 67108864
    14 0 67108864
    15 1 16777216 2000000 TP
---
apiVersion: trimtab.dev/v1alpha1
kind: SimulationRun
metadata: {name: victim}
spec:
  mode: Packet
  cluster:
    hardware: h100
    devices: 16
    topology: {wiring: FatTree, devicesPerLeaf: 8, oversubscriptionPercent: 400}
  flows: {configMap: {name: incast}}
  network:
    routing: ECMP
    transport: {congestionControl: None, window: false}
    lanes: [{traffic: [TP]}]
