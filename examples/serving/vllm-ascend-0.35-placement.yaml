# For vllm-ascend-0.35.yaml.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: ascend
spec:
  engine: VLLMAscend
  engineVersion: "0.35.0rc1"
  model: {preset: deepseek-v3}
  hotness:
    configMap: {name: traffic} # from `trimtab hotness pack`
  topology: {hardware: a3, devices: 32}
  redundantExperts: 32
  rollout: {strategy: Restart}
