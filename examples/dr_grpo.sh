#!/usr/bin/env bash
# Dr. GRPO on verl, as a team would launch it. `rlparity preflight` reads this file and runs none of it.
set -euo pipefail
pkill -f vllm || true
mkdir -p logs

MODEL=${MODEL:-Qwen/Qwen2.5-Math-7B}
response_length=$((1024 * 4))

python3 -m verl.trainer.main_ppo \
    algorithm.adv_estimator=grpo \
    algorithm.norm_adv_by_std_in_grpo=False \
    actor_rollout_ref.actor.loss_agg_mode=seq-mean-token-sum-norm \
    actor_rollout_ref.actor.kl_loss_coef=0.01 \
    actor_rollout_ref.actor.use_dynamic_bsz=True \
    actor_rollout_ref.model.path="$MODEL" \
    actor_rollout_ref.rollout.name=vllm \
    actor_rollout_ref.rollout.n=8 \
    data.train_files="$HOME/data/math/train.parquet" \
    data.max_response_length=$response_length \
    trainer.experiment_name="dr-grpo-$(date +%m%d)" \
    "$@" 2>&1 | tee logs/train.log
