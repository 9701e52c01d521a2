"""Use a fake Feishu through the official SDK, and print what the SDK understood.

    python lark_client.py DOMAIN APP_ID APP_SECRET CHAT_ID

It makes each REST call once, then holds the long connection until it is killed.
"""

import json
import sys
from typing import Any
from urllib.parse import urlsplit

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTrigger, P2CardActionTriggerResponse


def report(*words: object) -> None:
    print(*words, flush=True)


def checked(response: Any) -> Any:
    if not response.success():
        sys.exit(f"refused: {response.code} {response.msg}")
    return response


def card(text: str) -> str:
    button = {
        "tag": "button",
        "text": {"tag": "plain_text", "content": "Allow"},
        "behaviors": [{"type": "callback", "value": {"choice": "allow"}}],
    }
    elements = [{"tag": "markdown", "content": text}, button]
    return json.dumps({"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": elements}})


def identify(client: lark.Client) -> None:
    request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
    response = checked(client.request(request.token_types({lark.AccessTokenType.TENANT}).build()))
    bot = json.loads(response.raw.content)["bot"]
    report("bot", bot["open_id"], bot["app_name"])


def write(client: lark.Client, chat: str) -> str:
    messages = client.im.v1.message
    draft = im.CreateMessageRequestBody.builder().receive_id(chat).msg_type("interactive").content(card("first draft"))
    create = im.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(draft.uuid("once").build())
    checked(messages.create(create.build()))
    sent: str = checked(messages.create(create.build())).data.message_id

    text = im.ReplyMessageRequestBody.builder().msg_type("text").content('{"text": "a reply"}').reply_in_thread(True)
    checked(messages.reply(im.ReplyMessageRequest.builder().message_id(sent).request_body(text.build()).build()))

    redraft = im.PatchMessageRequestBody.builder().content(card("second draft")).build()
    checked(messages.patch(im.PatchMessageRequest.builder().message_id(sent).request_body(redraft).build()))
    return sent


def read(client: lark.Client, chat: str, message: str) -> None:
    fetch = im.GetMessageRequest.builder().message_id(message).card_msg_content_type("user_card_content").build()
    report("fetched", checked(client.im.v1.message.get(fetch)).data.items[0].body.content)
    members = im.GetChatMembersRequest.builder().chat_id(chat).member_id_type("union_id").build()
    for member in checked(client.im.v1.chat_members.get(members)).data.items:
        report("member", member.member_id, member.name)


def on_message(received: im.P2ImMessageReceiveV1) -> None:
    sender, message = received.event.sender, received.event.message
    mentioned = [mention.id.open_id for mention in message.mentions or []]
    report("message", sender.sender_id.union_id, message.thread_id, json.loads(message.content)["text"], *mentioned)


def on_press(received: P2CardActionTrigger) -> P2CardActionTriggerResponse:
    event = received.event
    content = f"{event.operator.union_id} chose {event.action.value['choice']} on {event.context.open_message_id}"
    return P2CardActionTriggerResponse({"toast": {"type": "info", "content": content}})


def main(domain: str, app_id: str, secret: str, chat: str) -> None:
    if urlsplit(domain).hostname != "127.0.0.1":
        sys.exit("this client is for a fake on loopback")
    client = lark.Client.builder().app_id(app_id).app_secret(secret).domain(domain).build()
    identify(client)
    read(client, chat, write(client, chat))

    handlers = lark.EventDispatcherHandler.builder("", "")
    handler = handlers.register_p2_im_message_receive_v1(on_message).register_p2_card_action_trigger(on_press).build()
    lark.ws.Client(app_id, secret, event_handler=handler, domain=domain, auto_reconnect=False).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
