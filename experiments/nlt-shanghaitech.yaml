# NLT's own experiment with the edge network, sized for two cores. The source is generated scenes.
source: {generated: 400, people: [10, 600], hours: [6, 20]}
pretrain: {steps: 700, batch_size: 8, learning_rate: 1e-3}
targets:
  part B: {folder: shanghaitech/part_B_final, test_frames: 80, labels: [2%, 10%, 50%]}
  part A: {folder: shanghaitech/part_A_final, test_frames: 60}
labels: 10%
trials: 1
crop: 256
batch_size: 4
validation_frames: 20
search_with: 10%
search_on: part B
methods:
  pre-trained: {published: {part A: {10%: 188.0}, part B: {10%: 20.1}}}
  supervised: {steps: 150, published: {part A: {10%: 107.2}, part B: {10%: 16.0}}}
  fine-tune:
    {steps: 150, labels: 10%, learning_rate: [1e-4, 5e-4], published: {part A: {10%: 105.7}, part B: {10%: 13.8}}}
  fine-tune-decoder:
    {steps: 150, labels: 10%, learning_rate: 1e-3, published: {part A: {10%: 110.8}, part B: {10%: 13.1}}}
  nlt-joint-factor:
    {steps: 150, labels: 10%, learning_rate: 3e-3, published: {part A: {10%: 109.2}, part B: {10%: 13.5}}}
  nlt-joint-bias:
    {steps: 150, labels: 10%, learning_rate: 3e-3, published: {part A: {10%: 107.8}, part B: {10%: 12.8}}}
  nlt-joint: {steps: 150, learning_rate: [1e-3, 3e-3], published: {part A: {10%: 93.8}, part B: {10%: 11.8}}}
  nlt-joint-fourier:
    {steps: 150, labels: 10%, learning_rate: 3e-3, published: {part A: {10%: 90.1}, part B: {10%: 10.8}}}
