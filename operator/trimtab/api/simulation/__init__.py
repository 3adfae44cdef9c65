"""The SimulationRun resource."""
