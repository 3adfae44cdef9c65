"""The output of the Ascend profilers: those of torch_npu and MindSpore, and msprof itself."""
