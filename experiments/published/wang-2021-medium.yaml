# Wang et al., 2021. It needs a GPU, and has not been run. For ResNet-50, use network: nlt-resnet50.
# "assumed" marks what the paper does not say. It also picks a checkpoint, where this takes the last.
network: nlt-vgg16
loss: squares
source: {datasets: [gcc], people: [10, 600], hours: [6, 20]}
pretrain: {steps: 20000, learning_rate: 1e-5, crop: 480, batch_size: 12}  # steps and crop assumed
crop: 480  # assumed
batch_size: 4  # the paper's source batches hold 12
targets:
  part B: {folder: shanghaitech/part_B_final}
labels: 10%
trials: 1
methods:  # steps assumed
  pre-trained: {published: {part B: {10%: 20.1}}}
  supervised: {steps: 5000, learning_rate: 1e-5}
  fine-tune: {steps: 5000, learning_rate: 1e-5}
  fine-tune-decoder: {steps: 5000, learning_rate: 1e-5}
  nlt-joint-factor: {steps: 5000, learning_rate: 1e-5}
  nlt-joint-bias: {steps: 5000, learning_rate: 1e-5}
  nlt-joint: {steps: 5000, learning_rate: 1e-5, published: {part B: {10%: 11.8}}}
  nlt-joint-fourier: {steps: 5000, learning_rate: 1e-5}
  # IFS+NLT: {method: nlt-joint, steps: 5000, learning_rate: 1e-5, restyled: gcc-translated}
