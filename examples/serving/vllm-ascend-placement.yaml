# For vllm-ascend.yaml.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: vllm
spec:
  engine: VLLMAscend
  engineVersion: "0.23.0"
  model: {preset: deepseek-v3}
  hotness:
    configMap: {name: traffic} # from `trimtab hotness pack`
  topology: {hardware: a3, devices: 16, tensorParallel: 16}
  redundantExperts: 16
  rollout: {strategy: Restart}
