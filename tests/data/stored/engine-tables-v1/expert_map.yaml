num_slots: 6
layer_updates_per_iter: 0
initial_global_assignments:
  3: [0, 1, 2, 2, 3, 0]
  4: [3, 2, 1, 1, 0, 3]
