# Wang et al., 2021. It needs a GPU, and has not been run. For ResNet-50, use network: nlt-resnet50.
# "assumed" marks what the paper does not say. It also picks a checkpoint, where this takes the last.
network: nlt-vgg16
loss: squares
source: {datasets: [gcc], people: [0, 200], hours: [8, 18]}
pretrain: {steps: 20000, learning_rate: 1e-5, crop: 480, batch_size: 12}  # steps and crop assumed
crop: 480  # assumed
batch_size: 4  # the paper's source batches hold 12
targets:
  mall: {folder: mall}
  ucsd: {folder: ucsd, region: true}
labels: 10%
trials: 1
methods:  # steps assumed
  pre-trained: {published: {mall: {10%: 6.20}, ucsd: {10%: 12.79}}}
  supervised: {steps: 5000, learning_rate: 1e-5}
  fine-tune: {steps: 5000, learning_rate: 1e-5}
  fine-tune-decoder: {steps: 5000, learning_rate: 1e-5}
  nlt-joint-factor: {steps: 5000, learning_rate: 1e-5}
  nlt-joint-bias: {steps: 5000, learning_rate: 1e-5}
  nlt-joint: {steps: 5000, learning_rate: 1e-5, published: {mall: {10%: 1.96}, ucsd: {10%: 1.58}}}
  nlt-joint-fourier: {steps: 5000, learning_rate: 1e-5}
  # IFS+NLT: {method: nlt-joint, steps: 5000, learning_rate: 1e-5, restyled: gcc-translated}
