import torch

# Beside other busy processes, PyTorch's spinning threads can be a hundred times slower than one.
torch.set_num_threads(1)
