"""The baseline, a minimal service: FastAPI, Pydantic lists, a process pool and QuantEcon."""

import asyncio
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from quantecon.markov import DiscreteDP


class Tensors(BaseModel):
    transitions: list[list[list[float]]]
    rewards: list[list[float]]


class Request(BaseModel):
    model: Tensors
    discount: float


def solve_model(transitions: list, rewards: list, discount: float) -> dict:
    problem = DiscreteDP(np.array(rewards), np.array(transitions).transpose(1, 0, 2).copy(), discount)
    result = problem.solve("policy_iteration")
    return {"values": result.v.tolist(), "policy": result.sigma.tolist()}


solve_model([[[1.0]]], [[0.0]], 0.5)  # Compiles before the pool forks.
pool = ProcessPoolExecutor()
app = FastAPI(on_shutdown=[pool.shutdown])


@app.post("/solve")
async def solve_route(request: Request) -> dict:
    arguments = (request.model.transitions, request.model.rewards, request.discount)
    return await asyncio.get_running_loop().run_in_executor(pool, solve_model, *arguments)
