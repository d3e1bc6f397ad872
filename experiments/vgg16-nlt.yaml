# NLT's VGG-16 with joint training, on a budget of minutes on one core: small crops, few steps.
network: nlt-vgg16
source: {generated: 100, people: [0, 200], hours: [8, 18]}
pretrain: {steps: 60, learning_rate: 1e-4, crop: 128, batch_size: 2}
targets:
  mall: {folder: mall, most_pixels: 76800, test_frames: 15}
labels: 10%
trials: 1
crop: 128
methods:
  pre-trained: {published: {mall: {10%: 6.20}}}
  nlt-joint: {steps: 50, learning_rate: 3e-4, published: {mall: {10%: 1.96}}}
