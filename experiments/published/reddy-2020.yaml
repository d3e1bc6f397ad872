# Reddy et al., WACV 2020. It needs a GPU, and has not been run.
# "assumed" marks what the paper does not say. Targets are Headcount's Gaussians (4.8 pixels, not 3).
network: csrnet
loss: squares
source: {datasets: [worldexpo]}
pretrain: {steps: 200000, learning_rate: 1e-5, crop: 288, batch_size: 1}  # assumed, with AdamW
meta:
  learning_rate: 1e-3
  inner_rate: 1e-3
  steps: 10000  # assumed
  inner_steps: 1  # assumed
  crop: 480  # assumed
crop: 480  # assumed
batch_size: 1  # assumed
targets:
  worldexpo: {folder: worldexpo, scenes: ["104207", "200608", "200702", "202201", "500717"]}
  mall: {folder: mall}
  mall in its region: {folder: mall, region: true}
  ucsd: {folder: ucsd, split: first-800}
  ucsd in its region: {folder: ucsd, split: first-800, region: true}
labels: [1, 5]
trials: 5
methods:  # ten steps, as in the paper's figure 3
  pre-trained: {published: {mall: {1: 7.29, 5: 7.29}}}
  fine-tune-decoder: {steps: 10, learning_rate: 1e-5, published: {mall: {1: 7.11, 5: 6.58}}}  # rate assumed
  fine-tune-last-two: {steps: 10, learning_rate: 1e-5}  # rate assumed
  meta-pre-trained: {published: {mall: {1: 7.01, 5: 7.01}}}
  meta-lstm: {steps: 10, published: {mall: {1: 3.95, 5: 3.54}}}
  reptile: {steps: 10, published: {mall: {1: 2.55, 5: 2.49}}}
  maml:
    steps: [1, 2, 5, 10]
    published: {mall: {1: 2.52, 5: 2.53}, mall in its region: {1: 2.44, 5: 2.37}}
