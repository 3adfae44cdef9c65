"""The throw-away control plane of the demo and the tests."""
