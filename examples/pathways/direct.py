"""A resolver also sees GraphQL's `parent` and `info`. Elsewhere they are None."""

from cortex import Pathway


async def resolver(parent, args, run, info):
    run.result_data["field"] = info.path.key if info else None
    return f"You asked about {args['topic']}."


pathway = Pathway(input_parameters={"topic": ""}, resolver=resolver)
