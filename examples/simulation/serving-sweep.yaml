# Which instance gives DeepSeek-V3 the most tokens a second a device, within 50 ms a token?
apiVersion: trimtab.dev/v1alpha1
kind: SimulationRun
metadata:
  name: deepseek-frontier
spec:
  cluster: {hardware: h800, devices: 64}
  serving:
    model: {preset: deepseek-v3}
    weights: FP8
    twoBatchOverlap: true
    draftTokens: 1
    generatedTraffic: {}
    target: {tokenMilliseconds: 50}
  sweep:
    hardware: [h800, h200]
    devices: [32, 64]
    redundantExperts: [0, 64]
    batch: [8, 16, 32, 48, 64, 96, 128]
