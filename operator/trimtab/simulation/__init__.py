"""Predicts training and serving times: in closed form, as flows or as packets. Also replays and calibrates."""
