# Every method with the edge network and the shipped weights, sized for two cores.
targets:
  mall: {folder: mall, test_frames: 100, labels: [1, 5, 10%]}
  brt: {folder: beijing-brt, scenes: [view00, view01], test_frames: 40}
labels: [1, 5]
trials: 2
crop: 384
validation_frames: 40
search_with: 5
search_on: mall
methods:
  pre-trained: {published: {mall: {1: 7.29, 5: 7.29, 10%: 6.20}}}
  meta-pre-trained: {published: {mall: {1: 7.01, 5: 7.01}}}
  fine-tune: {steps: 80, learning_rate: [3e-5, 1e-4, 3e-4, 1e-3]}
  fine-tune-decoder: {steps: 80, learning_rate: [1e-4, 3e-4, 1e-3, 3e-3], published: {mall: {1: 7.11, 5: 6.58}}}
  fine-tune-last-two: {steps: 80, learning_rate: [1e-4, 3e-4, 1e-3]}
  meta-lstm: {steps: 80, learning_rate: [6e-5, 2e-4, 6e-4, 2e-3, 6e-3], published: {mall: {1: 3.95, 5: 3.54}}}
  reptile: {steps: 80, learning_rate: [6e-5, 2e-4, 6e-4, 2e-3, 6e-3], published: {mall: {1: 2.55, 5: 2.49}}}
  fomaml: {steps: 80, learning_rate: [6e-5, 2e-4, 6e-4, 2e-3, 6e-3]}
  maml: {steps: 80, learning_rate: [6e-5, 2e-4, 6e-4, 2e-3, 6e-3], published: {mall: {1: 2.52, 5: 2.53}}}
  meta-nlt: {steps: 80, learning_rate: [6e-5, 2e-4, 6e-4, 2e-3, 6e-3]}
  nlt: {steps: 80, learning_rate: [3e-4, 1e-3, 3e-3, 1e-2], published: {mall: {10%: 1.96}}}
  nlt-channel: {steps: 80, learning_rate: [3e-4, 1e-3, 3e-3, 1e-2]}
  paste-only: {steps: 80, learning_rate: [3e-5, 1e-4, 3e-4, 1e-3]}
  paste-gain: {steps: 80, learning_rate: [3e-5, 1e-4, 3e-4, 1e-3]}
  paste: {steps: 80, learning_rate: [1e-4, 3e-4, 1e-3]}
