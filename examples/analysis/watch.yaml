# Analyses each new capture of a running job, against a good run.
# The claim must opt in first: kubectl label pvc profiles trimtab.dev/allow-jobs=true
apiVersion: trimtab.dev/v1alpha1
kind: ProfileAnalysis
metadata:
  name: pretrain
spec:
  profiles:
    volume: {claimName: profiles, path: pretrain}
  baseline:
    volume: {claimName: profiles, path: good-run}
  interval: 10m
