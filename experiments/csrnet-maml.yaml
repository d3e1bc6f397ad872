# CSRNet with second-order MAML, on a budget of minutes on one core: small crops, few steps.
network: csrnet
source: {datasets: [beijing-brt], people: [15, 100]}
pretrain: {steps: 120, learning_rate: 2e-5, crop: 128, batch_size: 2}
meta: {steps: 8, learning_rate: 1e-5, inner_rate: 1e-5, inner_steps: 1, crop: 64}
targets:
  mall: {folder: mall, most_pixels: 76800, test_frames: 15}
labels: 5
trials: 1
methods:
  pre-trained:
  maml: {steps: 20, published: {mall: {5: 2.53}}}
