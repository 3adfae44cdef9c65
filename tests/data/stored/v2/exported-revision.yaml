apiVersion: v1
kind: ConfigMap
metadata:
  name: p-experts-r71fd8a708c
  labels:
    app.kubernetes.io/managed-by: trimtab
    trimtab.dev/owner-kind: ExpertPlacement
    trimtab.dev/owner-name: p
    trimtab.dev/revision: r71fd8a708c
  annotations:
    trimtab.dev/exported-record: '{"formatVersion":1,"inputs":"2732f45999d71093","warnings":["VLLM counts the dense layers too, and the hotness shows none. Going by its shape, the model has 0; set spec.denseLayers or spec.model to say for sure.","vLLM 0.36.0 loads a table at start-up only for DeepSeek-V4.1 on AMD GPUs; other models need the trimtab-engine plugin."],"sequence":1,"createdAt":"2026-12-30T06:41:46Z","solveSeconds":28.583,"summary":{"revision":"r71fd8a708c","imbalance":{"before":1.9284,"after":1.0101,"heldOut":1.0222,"eplb":1.023,"lowerBound":1.0},"baseline":"Default","dispatch":"Even","layout":{"engine":"VLLM","engineVersion":"0.36.0","layers":2,"denseLayers":0,"draftLayers":0,"experts":16,"devices":4,"excludedDevices":[],"sharedExpert":"Internal","sharedDevices":0,"slotsPerDevice":5,"redundantExperts":4},"traffic":{"windows":4,"tokens":54162,"generated":false}}}'
binaryData:
  expert_map.npz: UEsDBBQAAAAAAAAAIQDkmJykIAEAACABAAAMAAAAcGh5czJsb2cubnB5k05VTVBZAQB2AHsnZGVzY3InOiAnPGk0JywgJ2ZvcnRyYW5fb3JkZXInOiBGYWxzZSwgJ3NoYXBlJzogKDIsIDIwKSwgfSAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIAoHAAAABQAAAAYAAAANAAAABAAAAAQAAAAAAAAACAAAAAEAAAAPAAAAAwAAAAkAAAAMAAAACwAAAA4AAAAEAAAAAQAAAAcAAAACAAAACgAAAAYAAAAFAAAACgAAAAAAAAALAAAABgAAAAkAAAACAAAACAAAAAcAAAAAAAAADAAAAAMAAAAPAAAABwAAAA4AAAANAAAABAAAAAEAAAAHAAAAUEsDBBQAAAAAAAAAIQB7VrXziAAAAIgAAAANAAAAbGF5ZXJfaWRzLm5weZNOVU1QWQEAdgB7J2Rlc2NyJzogJzxpNCcsICdmb3J0cmFuX29yZGVyJzogRmFsc2UsICdzaGFwZSc6ICgyLCksIH0gICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAKAAAAAAEAAABQSwMEFAAAAAAAAAAhAOKCBKaEAAAAhAAAAA4AAAB3b3JsZF9zaXplLm5weZNOVU1QWQEAdgB7J2Rlc2NyJzogJzxpNCcsICdmb3J0cmFuX29yZGVyJzogRmFsc2UsICdzaGFwZSc6ICgpLCB9ICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAKBAAAAFBLAQIUAxQAAAAAAAAAIQDkmJykIAEAACABAAAMAAAAAAAAAAAAAACAAQAAAABwaHlzMmxvZy5ucHlQSwECFAMUAAAAAAAAACEAe1a184gAAACIAAAADQAAAAAAAAAAAAAAgAFKAQAAbGF5ZXJfaWRzLm5weVBLAQIUAxQAAAAAAAAAIQDiggSmhAAAAIQAAAAOAAAAAAAAAAAAAACAAf0BAAB3b3JsZF9zaXplLm5weVBLBQYAAAAAAwADALEAAACtAgAAAAA=
immutable: true
