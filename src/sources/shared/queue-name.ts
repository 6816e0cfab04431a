export interface QueueName {
  readonly vhost: string;
  readonly name: string;
}

export function queueKey({ vhost, name }: QueueName): string {
  return `${vhost.length}:${vhost}${name}`;
}
