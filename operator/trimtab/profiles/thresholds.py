"""From where a difference counts as a fault. Times are microseconds; ratios are a time over its peers' time.

The figures on healthy ranks were measured on the public profiles that docs/benchmarks.md lists.
"""

# Reading

MIN_TIMED_TASKS = 5
"""Fewer tasks cannot show which of them is mistimed."""
LONGEST_PAUSE = 600e6
"""A task that is further than this from the rest, and ten times their span, is mistimed."""
EMPTY_STEP_SHARE, PARTIAL_STEP_SHARE = 0.1, 0.75
"""With fewer tasks than that of the fullest step, a step is empty; than that of any other, the last is cut off."""
LISTED_KERNEL_SHARE = 0.9
"""A kernel list that covers less of the profiler's own computing time is incomplete."""

# Kernels

KERNEL_NOISE_SHARE, KERNEL_NOISE_TIME = 0.015, 1.5
"""Of one call. Healthy kernels over 100 µs vary by 2% (7% at worst), those under 20 µs by 10% (300% at worst)."""
LONG_KERNEL_TIME = 100.0
"""A single call of this length can be judged; a shorter one may take four times as long by chance."""
NEGLIGIBLE_KERNEL_SHARE = 1e-4
SLOW_SHAPE_RATIO, SLOW_SHAPE_TIME = 1.05, 3.0
SLOW_TYPE_RATIO, SLOW_TYPE_SIGMAS = 1.075, 3.0
"""On healthy ranks a type of long kernel is up to 6.5% slower than on others, however often it is called."""
SLOW_KERNEL_RATIO, SLOW_KERNEL_SHARE = 1.065, 0.01
"""The share is of the rank's computing time. In healthy profiles one kernel type is off by 0.7% at most."""
LONE_KERNEL_SHARE = 0.002
"""The same, for a type that is slow in all its shapes while the others are not: 0.16% at most."""
SPIKE_RATIO, SPIKE_TIME, SPIKE_MIN_CALLS = 1.25, 100.0, 5
JITTER_SHARE = 0.01
"""What all spikes must cost, of the rank's computing time."""

# Chips

SLOW_CHIP_RATIO = 1.04
SLOW_TOTAL_RATIO = 1.06
"""For computing time as a whole, where there are no kernels to compare."""
EVEN_CHIP_MIN_TYPES = 8
"""In how many types of kernel a slow chip must be evenly slow, to stand in for a healthy peer."""
THROTTLED_CLOCK_SHARE = 0.96

# Hosts and late ranks

FREE_TIME_SHARE, FREE_TIME_SIGMAS = 0.35, 5
"""How much more free time than its peers a healthy rank may have. Real ones differ by 16%, or 2.7% of a step."""
MIN_LAG_STEP_SHARE, MAX_LAG_STEP_SHARE = 0.03, 0.07
"""The bounds of that allowance."""
UNEXPLAINED_LAG_FACTOR = 1.5
"""A slightly slow chip and a slightly slow host may coincide, so a lag with no cause must be this much larger."""
HOST_CLOCK_ERROR = 100.0
"""By how much the clocks of host and device may disagree."""
IDLE_JOB_SHARE = 0.5

# Uneven work

EXPERT_IMBALANCE_RATIO, EXPERT_STEP_SHARE = 1.075, 0.005
"""The busiest rank's expert time over the median rank's, summed over layers; and what that must cost."""
EVEN_EXPERT_RATIO = 1.05
HOT_RANK_SHARE = 0.25
"""A rank is named if its load beyond that is this share of the hottest rank's."""
STAGE_RATIO = 1.1
SEQUENCE_DEVIATION, SEQUENCE_STEP_SHARE = 0.05, 0.01
"""How far a long kernel's calls must stray on half the ranks, where healthy ones do by 2%; and what that must cost."""
SEQUENCE_CORRELATION, SEQUENCE_MIN_CALLS = 0.6, 12
"""Between two kernels, such as the forward and the backward one, over at least so many calls of all ranks."""
SEQUENCE_RUN_SHARE = 0.8
"""Of attention's long calls, those that must be as long in the layer before or after."""

# Against a baseline

REGRESSION_STEP_SHARE = 0.01
MORE_WORK_STEP_SHARE = 0.03
SLOWER_CALL_RATIO = 1.1

# Links

MIN_LINK_MEGABYTES = 1.0
"""A smaller transfer shows a link's latency, and not its bandwidth."""
SIMILAR_SIZE_RATIO = 1.5
SLOW_LINK_RATIO, SLOW_MEDIAN_TRANSFER_RATIO, SLOW_BEST_TRANSFER_RATIO = 1.065, 1.055, 1.03
"""All three must hold. Healthy links are within 4%, unless a single operation was held up."""
UNSTEADY_LINK_RATIO = 1.3
"""Beyond what contention adds to several operations together."""
CONTENTION_RATIO, CONTENTION_TIME, LINK_MIN_CALLS = 1.6, 2000, 4
"""Beyond what contention adds to one operation on a healthy link, which is about a half, or 0.5 ms."""
BAD_PORT_MIN_LINKS = 3

# Pairing calls across ranks

SAME_END_TIME = 100.0
"""The members of a call end within this time of each other: 52 µs at most on one host."""
CLOCK_DRIFT, MAX_CLOCK_DRIFT = 2e-4, 1000.0
"""What is allowed beyond that between hosts: a share of the step, up to a time."""
END_JITTER = 30.0
"""By how much they differ on average, at most."""
MIN_ALIGNED_CALLS = 8
"""So many calls show, across different clocks, that ranks end together."""
MIN_PAIRED_SHARE = 0.25
"""Two ranks are neighbours in a pipeline if so many of their transfers end together."""
WAIT_START_RATIOS = 10.0, 3.0
"""An unknown kernel is a wait if its starts are that much further apart than its ends: over few calls, over many."""
MIN_HIDDEN_WAIT = 10.0
SHOWN_WAIT_SHARE = 0.1
"""Calls that hold less of the ranks' waiting, against the idle time before them, start only when all are ready."""

# What is said not to have been judged

UNCOMPARED_KERNEL_SHARE = 0.2
UNEXPLAINED_CALL_SHARE, ABSENT_RANK_CALL_SHARE = 0.25, 0.1
"""Of the step: time in calls that may be waiting for unprofiled ranks, if there may be some, or if there are."""
NOTABLE_WAIT_SHARE = 0.05
"""Of a fault's cost: others' waiting is evidence only from here."""
