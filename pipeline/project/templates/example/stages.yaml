# Makes the example's inputs, as your own `train` stage would. It runs when its outputs are needed.
stages:
  example:
    cmd: exec paritygate-stage example
    outs:
      - resnet18.pt
      - photos
