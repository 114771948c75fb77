import socket
import sys

from worker.trainer.server import serve

serve(socket.socket(fileno=int(sys.argv[1])))
