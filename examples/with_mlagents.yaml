# ML-Agents needs no line at all. With rollscope installed beside it, and 3DBall open in Unity:
#
#     mlagents-learn examples/with_mlagents.yaml --run-id=ball
#
# The run is runs/ball_3DBall. From any other environment, `rollscope results/` follows it too.
behaviors:
  3DBall:
    trainer_type: ppo
    max_steps: 200000
    summary_freq: 2000 # a point for each key, this many steps apart
