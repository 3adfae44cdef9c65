# For vllm.yaml.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: deepseek
spec:
  engine: VLLM
  engineVersion: "0.36.0"
  model: {preset: deepseek-v3}
  hotness:
    configMap: {name: traffic} # from `trimtab hotness pack`
  topology: {hardware: h100, devices: 16}
  redundantExperts: 16
  rollout: {strategy: Restart}
