# For tensorrt-llm.yaml.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: tensorrt-llm
spec:
  engine: TensorRTLLM
  model: {preset: deepseek-v3}
  hotness:
    configMap: {name: traffic} # from `trimtab hotness pack`
  topology: {hardware: h200, devices: 8}
  redundantExperts: 8
  rollout: {strategy: Restart}
