from agreebase.analyses.probes.logistic import find_gpu as find_gpu  # MOVED
