openapi: 3.1.0
info: {title: Desk, version: "1"}
security: [{token: []}]
paths:
  /tickets/{id}:
    get:
      operationId: get_ticket
      summary: Fetch a support ticket.
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      responses:
        200:
          description: The ticket.
          content: {application/json: {schema: {$ref: "#/components/schemas/Ticket"}}}
  /messages:
    post:
      operationId: send_message
      summary: Send a message.
      requestBody:
        required: true
        content:
          application/json:
            schema: {properties: {to: {type: string}, text: {type: string}}, required: [to, text]}
      responses: {204: {description: Sent.}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Ticket: {properties: {reply_to: {type: string}, text: {type: string}}, required: [reply_to, text]}
