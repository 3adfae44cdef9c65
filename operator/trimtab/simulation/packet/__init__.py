"""Packet mode: the flows of Network mode as RDMA packets, through switches with buffers."""
