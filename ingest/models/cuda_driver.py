from agreebase.ingest.machine import has_cuda_driver as has_cuda_driver  # MOVED
