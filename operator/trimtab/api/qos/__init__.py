"""The QoSPolicy resource."""
