# For sglang.yaml.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: sglang
spec:
  engine: SGLang
  engineVersion: "1.0.1"
  model: {preset: deepseek-v3}
  hotness:
    volume: {claimName: hotness, path: sglang}
  topology: {hardware: h100, devices: 16}
  redundantExperts: 16
  solver: {split: Nearest} # with an all-to-all backend, a rank sends to its nearest replica
  rollout: {strategy: Restart}
