"""A stage of your own that holds a connection: async_stage.py FOLDER HOST PORT"""

import asyncio
import sys

import edgeinfer as ei


@ei.stage
async def send_lines(host: str, port: int):
    _, connection = await asyncio.open_connection(host, port)

    async def send(prediction: ei.Prediction) -> None:
        connection.write(f"{prediction.top[0].label}\n".encode())
        await connection.drain()  # a slow receiver slows the stream, so nothing piles up

    yield send
    connection.close()
    await connection.wait_closed()


async def main(folder: str, host: str, port: str) -> None:
    async with ei.files(folder).pipe(ei.classify).tap(send_lines(host, int(port))).open() as run:
        async for prediction in run:
            print("sent", prediction.source)


asyncio.run(main(*sys.argv[1:]))
